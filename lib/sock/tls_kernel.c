/*
 * Leaving the sealing of records to the kernel, so that a network adapter can do it. Opening stays here: the
 * kernel gives out one kind of record at a time, and before Linux 6.14 could not follow a peer's KeyUpdate.
 */
#include <endian.h>
#include <errno.h>
#include <linux/tls.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>

#include "crypto/vault.h"
#include "sock/adapter.h"
#include "sock/kernel.h"
#include "sock/tls_stream.h"
#include "util/log.h"

static atomic_bool is_forced;

void weft_tls_force_kernel(bool forced)
{
	is_forced = forced;
}

bool weft_tls_kernel_is_forced(void)
{
	return is_forced;
}

static int descriptor_of(const struct weft_tls *tls)
{
	return weft_kernel_sock_of(tls->plain)->watch.fd;
}

/* The kernel keeps TLS 1.2's names: its salt is the start of the IV. */
#define DESCRIBE_KEY(to, from, cipher)                                                                       \
	do {                                                                                                 \
		uint64_t sequence = htobe64((from)->sequence);                                               \
                                                                                                             \
		(to)->info = (struct tls_crypto_info){ TLS_1_3_VERSION, cipher };                            \
		memcpy((to)->salt, (from)->iv, sizeof((to)->salt));                                          \
		memcpy((to)->iv, (from)->iv + sizeof((to)->salt), sizeof((to)->iv));                         \
		memcpy((to)->key, (from)->key, sizeof((to)->key));                                           \
		memcpy((to)->rec_seq, &sequence, sizeof(sequence));                                          \
	} while (0)

int weft_tls_kernel_set_key(struct weft_tls *tls)
{
	const struct weft_traffic_key *key = &tls->session->out;
	bool is_long = weft_traffic_key_size(key) == TLS_CIPHER_AES_GCM_256_KEY_SIZE;
	union {
		struct tls12_crypto_info_aes_gcm_128 aes128;
		struct tls12_crypto_info_aes_gcm_256 aes256;
	} info;

	if (is_long)
		DESCRIBE_KEY(&info.aes256, key, TLS_CIPHER_AES_GCM_256);
	else
		DESCRIBE_KEY(&info.aes128, key, TLS_CIPHER_AES_GCM_128);

	int status = setsockopt(descriptor_of(tls), SOL_TLS, TLS_TX, &info,
				is_long ? sizeof(info.aes256) : sizeof(info.aes128))
			     ? -errno
			     : 0;

	explicit_bzero(&info, sizeof(info));
	weft_vault_sweep();
	return status;
}

bool weft_tls_kernel_send_control(struct weft_tls *tls, enum weft_tls_content type,
				  const struct iovec *content)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(1)] = { 0 };
	struct msghdr message = { .msg_iov = (struct iovec *)content,
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	struct cmsghdr *header = (struct cmsghdr *)control;

	*header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(1),
				    .cmsg_level = SOL_TLS,
				    .cmsg_type = TLS_SET_RECORD_TYPE };
	*CMSG_DATA(header) = (uint8_t)type;

	ssize_t sent = sendmsg(descriptor_of(tls), &message, MSG_DONTWAIT | MSG_NOSIGNAL);

	if (sent < 0 && errno == EAGAIN)
		return false;
	return sent == (ssize_t)content->iov_len || weft_tls_fail_below(tls, sent < 0 ? -errno : -ENOBUFS);
}

/* Until it has a key, the socket works as before. */
static int attach_module(const struct weft_tls *tls)
{
	return setsockopt(descriptor_of(tls), IPPROTO_TCP, TCP_ULP, "tls", sizeof("tls")) ? -errno : 0;
}

static int hand_to_kernel(struct weft_tls *tls)
{
	int status = weft_tls_kernel_set_key(tls);

	tls->session->in_kernel = status == 0;
	return status;
}

/* How many connections adapters have ever taken on, or -1. Asking about one socket would need a privilege. */
static long count_offloaded(void)
{
	static const char name[] = "TlsTxDevice";
	FILE *file = fopen("/proc/net/tls_stat", "re");
	long count = -1;

	if (!file)
		return -1;
	for (char line[128]; fgets(line, sizeof(line), file);) {
		if (strncmp(line, name, strlen(name)) == 0)
			count = strtol(line + strlen(name), NULL, 10);
	}
	fclose(file);
	return count;
}

/* NULL, or why not. A kernel that cannot offload a key keeps it and uses the CPU, and there is no way back.
 */
static const char *hand_to_adapter(struct weft_tls *tls)
{
	if (attach_module(tls))
		return "the kernel's tls module is not loaded";

	long before = count_offloaded();

	if (before < 0)
		return "/proc/net/tls_stat cannot be read";
	if (hand_to_kernel(tls))
		return "the kernel refused the key";
	return count_offloaded() > before ? NULL : "the kernel did not pass a TLS 1.3 connection on to it";
}

static bool is_established(const struct weft_tls *tls)
{
	struct tcp_info info;

	return getsockopt(descriptor_of(tls), IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) }) ==
		       0 &&
	       info.tcpi_state == TCP_ESTABLISHED;
}

/* The kernel also refuses a connection that the peer has just ended, which says nothing about later ones. */
static void try_adapter(struct weft_tls *tls)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	static bool has_given_up;

	pthread_mutex_lock(&mutex);

	const char *obstacle = has_given_up ? NULL : hand_to_adapter(tls);

	if (obstacle && is_established(tls)) {
		has_given_up = true;
		weft_log(WEFT_LOG_WARNING,
			 "the network adapter of %s offers to encrypt TLS, but %s, so no later connection "
			 "will be offloaded",
			 weft_address_format(&tls->sock.local).traddr, obstacle);
	}
	pthread_mutex_unlock(&mutex);
}

void weft_tls_offload(struct weft_sock *sock)
{
	struct weft_tls *tls = weft_tls_of(sock);

	if (tls->session->content_max < WEFT_TLS_CONTENT_MAX) /* the kernel would not keep to that */
		return;
	if (is_forced) {
		int status = attach_module(tls) ?: hand_to_kernel(tls);

		if (status)
			weft_log_limited(
				WEFT_LOG_WARNING, "encrypting without the kernel in spite of enable_ktls: %s",
				status == -ENOENT ? "its tls module is not loaded" : strerror(-status));
	} else if (weft_adapter_has_feature(&sock->local, "tls-hw-tx-offload")) {
		try_adapter(tls);
	}
}
