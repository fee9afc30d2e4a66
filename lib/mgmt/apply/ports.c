#include "mgmt/apply/ports.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "mgmt/nvmf/nvmf.h"
#include "util/common.h"

static bool address_of(struct weft_address *address, const char *listener_key)
{
	struct weft_object_key key = weft_key_from_text(&weft_kind_listener, listener_key);
	const char *parts[WEFT_KEY_PARTS_MAX];

	weft_object_key_split(&key, parts);
	return weft_nvmf_address_in_key(address, parts + 1);
}

/* Returns an errno. RDMA has ports of its own, so only its address can be tried this way. */
static int try_to_bind(struct weft_address address)
{
	int fd = socket(address.ip.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;

	if (fd < 0)
		return errno;
	if (address.trtype != WEFT_TRTYPE_TCP)
		weft_address_set_port(&address, 0);
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof(on));

	int failure = bind(fd, &address.ip.any, weft_address_ip_size(&address)) ? errno : 0;

	close(fd);
	return failure;
}

bool weft_plan_check_ports(const struct weft_plan *plan)
{
	uint8_t is_ours[(UINT16_MAX + 1) / 8] = { 0 };
	struct weft_address address;

	for (const struct weft_object *object = NULL; plan->count && (object = weft_object_next(object));) {
		if (object->kind == &weft_kind_listener && !object->is_waiting &&
		    address_of(&address, object->key) && address.trtype == WEFT_TRTYPE_TCP)
			is_ours[weft_address_port(&address) / 8] |= 1U << weft_address_port(&address) % 8;
	}
	for (size_t i = 0; i < plan->count; i++) {
		const struct weft_step *step = plan->steps[i];

		if (step->kind != &weft_kind_listener || step->fate != WEFT_FATE_CREATED ||
		    !address_of(&address, step->key))
			continue;

		int failure = try_to_bind(address);

		if (failure == EADDRINUSE &&
		    (is_ours[weft_address_port(&address) / 8] & 1U << weft_address_port(&address) % 8))
			continue;
		/* While a machine boots, its addresses may be yet to come. */
		if (failure && !(failure == EADDRNOTAVAIL && plan->is_at_start))
			weft_plan_refuse(plan, step, "cannot listen on %s: %s",
					 weft_address_format(&address).full, strerror(failure));
	}
	return !plan->config->problem_count;
}
