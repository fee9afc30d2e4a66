/* Identify. The limits that it reports are the ones that commands are checked against; DMRSL and WZSL are
 * advice. */
#include "weft/spec/identify.h"
#include "target/admin/admin.h"
#include "target/io/fused.h"
#include "target/io/io.h"
#include "target/subsystem/ana.h"
#include "target/subsystem/discovery_scope.h"
#include "target/subsystem/late.h"
#include "target/subsystem/recognition.h"
#include "target/subsystem/reservation/reservation.h"

enum {
	ADVISED_ZEROING_BYTES = 256 << 20, /* in one deallocation that has to write zeroes */
	CAPSULE_UNIT_BYTES = 16,
	ABORTS_MAX = 4,
};

union identify_data {
	struct weft_nvme_id_ctrlr ctrlr;
	struct weft_nvme_id_nvm_ctrlr nvm_ctrlr;
	struct weft_nvme_id_ns ns;
	uint32_t nsids[WEFT_NVME_IDENTIFY_SIZE / sizeof(uint32_t)];
	uint8_t bytes[WEFT_NVME_IDENTIFY_SIZE];
};

static bool all_can_fuse(const struct weft_ctrlr *ctrlr)
{
	for (const struct weft_ns *ns = NULL; (ns = weft_ctrlr_ns_after(ctrlr, ns ? ns->opts.nsid : 0));) {
		if (weft_bdev_get_info(ns->opts.bdev)->refuses_if_expected)
			return false;
	}
	return true;
}

static void describe_io_ctrlr(const struct weft_ctrlr *ctrlr, struct weft_nvme_id_ctrlr *id)
{
	id->cntrltype = WEFT_NVME_CNTRLTYPE_IO;
	id->cmic = WEFT_NVME_CMIC_MANY_PORTS | WEFT_NVME_CMIC_MANY_CTRLRS;
	memcpy(id->crdt, weft_context.opts.crdt, sizeof(id->crdt));
	id->frmw = WEFT_NVME_FRMW_ONE_READ_ONLY_SLOT;
	id->lpa |= WEFT_NVME_LPA_SMART_PER_NS | WEFT_NVME_LPA_EFFECTS;
	id->elpe = WEFT_ERROR_LOG_ENTRIES - 1;
	id->nn = ctrlr->subsystem->opts.max_namespaces;
	id->oncs = weft_io_optional_commands(ctrlr->transport);
	id->ocfs = id->oncs & WEFT_ONCS_COPY ? WEFT_NVME_OCFS_FORMAT_0 : 0;
	id->fuses = weft_fused_is_offered(ctrlr->transport) && all_can_fuse(ctrlr)
			    ? WEFT_NVME_FUSES_COMPARE_AND_WRITE
			    : 0;
	weft_ana_describe_ctrlr(ctrlr->subsystem, id);
	/* Always, as a namespace with a cache may be added later, and without this hosts never flush. */
	id->vwc = WEFT_NVME_VWC_PRESENT | WEFT_NVME_VWC_NO_FLUSH_ALL;
}

static void name_ctrlr(const struct weft_ctrlr *ctrlr, struct weft_nvme_id_ctrlr *id)
{
	const struct weft_subsystem *subsystem = ctrlr->subsystem;
	const char *nqn = ctrlr->subnqn;

	if (strcmp(nqn, WEFT_DISCOVERY_NQN) == 0)
		nqn = weft_discovery_scope_at(&ctrlr->listen_address)->unique_nqn ?: nqn;
	id->vid = subsystem->opts.vendor_id;
	id->ssvid = subsystem->opts.subsystem_vendor_id;
	memcpy(id->ieee, &subsystem->opts.ieee_oui, sizeof(id->ieee));
	weft_pad_text(id->sn, sizeof(id->sn), subsystem->serial_number);
	weft_pad_text(id->mn, sizeof(id->mn), subsystem->model_number);
	weft_pad_text(id->fr, sizeof(id->fr), subsystem->firmware_revision);
	memcpy(id->subnqn, nqn, strlen(nqn));
}

static void describe_ctrlr(const struct weft_ctrlr *ctrlr, struct weft_nvme_id_ctrlr *id)
{
	const struct weft_subsystem *subsystem = ctrlr->subsystem;
	const struct weft_transport *transport = ctrlr->transport;

	name_ctrlr(ctrlr, id);
	id->mdts = (uint8_t)__builtin_ctz(ctrlr->view.transfer_max_bytes / WEFT_NVME_PAGE_SIZE);
	id->cntlid = ctrlr->info.cntlid;
	id->ver = weft_subsystem_nvme_version(subsystem);
	id->oaes = weft_ctrlr_notices(ctrlr);
	id->ctratt = WEFT_NVME_CTRATT_128_BIT_HOSTID | WEFT_NVME_CTRATT_TRAFFIC_KEEPS_ALIVE;
	id->acl = ABORTS_MAX - 1;
	id->aerl = WEFT_EVENT_REQUESTS_MAX - 1;
	id->lpa = WEFT_NVME_LPA_OFFSETS;
	id->kas = (uint16_t)transport->opts.kas;
	id->sqes = WEFT_NVME_SQES_64_BYTES;
	id->cqes = WEFT_NVME_CQES_16_BYTES;
	id->maxcmd = (uint16_t)transport->opts.max_queue_depth;
	id->sgls = WEFT_NVME_SGLS_SUPPORTED | WEFT_NVME_SGLS_OFFSET | transport->ops.sgl_support;
	id->ioccsz =
		(sizeof(struct weft_nvme_cmd) + transport->opts.in_capsule_data_size) / CAPSULE_UNIT_BYTES;
	id->iorcsz = sizeof(struct weft_nvme_cpl) / CAPSULE_UNIT_BYTES;
	id->msdbd = transport->ops.max_sgl_descriptors;
	if (weft_subsystem_is_discovery(subsystem))
		id->cntrltype = WEFT_NVME_CNTRLTYPE_DISCOVERY;
	else
		describe_io_ctrlr(ctrlr, id);
}

/* At least one block. */
static uint8_t advised_zeroes(const struct weft_subsystem *subsystem)
{
	unsigned pages = WEFT_MAX(subsystem->largest_block_size / WEFT_NVME_PAGE_SIZE, 1U);
	uint8_t least = (uint8_t)__builtin_ctz(pages);

	return subsystem->opts.wzsl ? WEFT_MAX(subsystem->opts.wzsl, least) : 0;
}

static uint32_t advised_unmap_blocks_of(const struct weft_ns *ns)
{
	const struct weft_bdev_info *info = weft_bdev_get_info(ns->opts.bdev);
	bool writes_zeroes = ns->unmap_reads_zeroes && !info->unmap_reads_zeroes;

	return weft_tighter_limit(info->advised_unmap_blocks,
				  writes_zeroes ? ADVISED_ZEROING_BYTES >> ns->block_shift : 0);
}

/* There is one figure for all namespaces, or 0 for none. Linux reads it again at each scan. */
static uint32_t advised_unmap_blocks(const struct weft_ctrlr *ctrlr)
{
	uint32_t least = 0;

	for (const struct weft_ns *ns = NULL; (ns = weft_ctrlr_ns_after(ctrlr, ns ? ns->opts.nsid : 0));)
		least = weft_tighter_limit(least, advised_unmap_blocks_of(ns));
	return least;
}

static void describe_sharing(const struct weft_ctrlr *ctrlr, const struct weft_ns *ns,
			     struct weft_nvme_id_ns *id)
{
	uint16_t oncs = weft_io_optional_commands(ctrlr->transport);

	id->nmic = WEFT_NVME_NMIC_SHARED;
	id->anagrpid = ns->opts.ana_group;
	if (weft_ana_state_for(ctrlr, ns->opts.ana_group) == WEFT_NVME_ANA_INACCESSIBLE)
		id->nuse = 0;
	if ((oncs & WEFT_ONCS_RESERVATIONS) && weft_ns_has_reservations(ns))
		id->rescap = weft_reservations_describe(ns->reservations);
	if (oncs & WEFT_ONCS_COPY)
		id->mcl = id->mssrl = WEFT_COPY_BLOCKS_MAX;
}

static void describe_ns(const struct weft_ctrlr *ctrlr, const struct weft_ns *ns, struct weft_nvme_id_ns *id)
{
	const struct weft_bdev_info *info = weft_bdev_get_info(ns->opts.bdev);
	const struct weft_ns_appearance appearance = weft_ns_appearance_of(&ns->opts);

	id->nsze = id->ncap = id->nuse = atomic_load(&ns->blocks);
	describe_sharing(ctrlr, ns, id);
	id->lbaf[0].block_shift = ns->block_shift;
	if (appearance.unmap_reads_zeroes)
		id->dlfeat = WEFT_NVME_DLFEAT_READS_ZEROES | WEFT_NVME_DLFEAT_WRITE_ZEROES_DEALLOCATES;
	if (appearance.optimal_io_boundary <= UINT16_MAX)
		id->noiob = (uint16_t)appearance.optimal_io_boundary;
	if (appearance.physical_block_size > info->block_size) {
		id->nsfeat = WEFT_NVME_NSFEAT_PREFERRED_SIZES;
		id->npwg = id->npwa = id->npdg = id->npda = id->nows =
			(uint16_t)(appearance.physical_block_size / info->block_size - 1);
	}
	if (info->read_only || ns->opts.read_only)
		id->nsattr = WEFT_NVME_NSATTR_WRITE_PROTECTED;
	memcpy(id->nguid, ns->opts.nguid, sizeof(id->nguid));
	memcpy(id->eui64, ns->opts.eui64, sizeof(id->eui64));
}

static uint8_t *add_descriptor(uint8_t *at, uint8_t type, const void *value, uint8_t length)
{
	const struct weft_nvme_ns_descriptor descriptor = { .type = type, .length = length };

	return mempcpy(mempcpy(at, &descriptor, sizeof(descriptor)), value, length);
}

static void list_descriptors(const struct weft_ns *ns, uint8_t *at)
{
	const uint8_t command_set = WEFT_NVME_CSI_NVM;

	if (!weft_is_zero(ns->opts.eui64, sizeof(ns->opts.eui64)))
		at = add_descriptor(at, WEFT_NVME_NID_EUI64, ns->opts.eui64, sizeof(ns->opts.eui64));
	if (!ns->opts.no_nguid)
		at = add_descriptor(at, WEFT_NVME_NID_NGUID, ns->opts.nguid, sizeof(ns->opts.nguid));
	at = add_descriptor(at, WEFT_NVME_NID_UUID, &ns->opts.uuid, sizeof(ns->opts.uuid));
	add_descriptor(at, WEFT_NVME_NID_CSI, &command_set, sizeof(command_set));
}

static uint16_t list_namespaces(const struct weft_ctrlr *ctrlr, uint32_t nsid, union identify_data *data)
{
	if (nsid >= WEFT_NVME_NSID_ALL - 1)
		return WEFT_REFUSE(WEFT_NVME_INVALID_NAMESPACE);

	uint32_t highest_late = weft_late_highest_nsid(ctrlr->subsystem);
	uint32_t highest = WEFT_MAX(highest_late, (uint32_t)ctrlr->subsystem->highest_nsid);

	for (size_t count = 0; count < WEFT_COUNT_OF(data->nsids) && nsid++ < highest;) {
		if (weft_ctrlr_find_ns(ctrlr, nsid) || (nsid <= highest_late && weft_late_group(ctrlr, nsid)))
			data->nsids[count++] = nsid;
	}
	return WEFT_NVME_SUCCESS;
}

static uint16_t identify(const struct weft_ctrlr *ctrlr, const struct weft_nvme_cmd *cmd,
			 union identify_data *data)
{
	const struct weft_subsystem *subsystem = ctrlr->subsystem;
	const struct weft_ns *ns = weft_ctrlr_find_ns(ctrlr, cmd->nsid);
	uint8_t cns = (uint8_t)cmd->cdw10, command_set = cmd->cdw11 >> 24;
	/* A valid NSID with no namespace is described by zeroes. */
	uint16_t nsid_status = cmd->nsid - 1 < subsystem->opts.max_namespaces
				       ? WEFT_NVME_SUCCESS
				       : WEFT_REFUSE(WEFT_NVME_INVALID_NAMESPACE);

	if ((cns != WEFT_NVME_CNS_CTRLR && weft_subsystem_is_discovery(subsystem)) ||
	    (cns >= WEFT_NVME_CNS_COMMAND_SET_NS && command_set != WEFT_NVME_CSI_NVM))
		return WEFT_REFUSE(WEFT_NVME_INVALID_FIELD);
	/* Without DNR, or Linux would remove it. SPDK fails to attach on any other status for the first. */
	if ((cns == WEFT_NVME_CNS_NS || cns == WEFT_NVME_CNS_NS_DESCRIPTORS) &&
	    weft_late_group(ctrlr, cmd->nsid))
		return cns == WEFT_NVME_CNS_NS ? WEFT_NVME_INVALID_NAMESPACE : WEFT_NVME_NAMESPACE_NOT_READY;
	switch (cns) {
	case WEFT_NVME_CNS_CTRLR:
		describe_ctrlr(ctrlr, &data->ctrlr);
		return WEFT_NVME_SUCCESS;
	case WEFT_NVME_CNS_COMMAND_SET_CTRLR:
		data->nvm_ctrlr.wzsl = advised_zeroes(subsystem);
		data->nvm_ctrlr.dmrsl = subsystem->opts.dmrsl ?: advised_unmap_blocks(ctrlr);
		return WEFT_NVME_SUCCESS;
	case WEFT_NVME_CNS_ACTIVE_NS_LIST:
		return list_namespaces(ctrlr, cmd->nsid, data);
	case WEFT_NVME_CNS_NS:
		if (ns)
			describe_ns(ctrlr, ns, &data->ns);
		return nsid_status;
	case WEFT_NVME_CNS_COMMAND_SET_NS:
		return nsid_status;
	case WEFT_NVME_CNS_NS_DESCRIPTORS:
		if (!ns)
			return WEFT_REFUSE(WEFT_NVME_INVALID_NAMESPACE);
		list_descriptors(ns, data->bytes);
		return WEFT_NVME_SUCCESS;
	default:
		return WEFT_REFUSE(WEFT_NVME_INVALID_FIELD);
	}
}

static void note_answer(struct weft_ctrlr *ctrlr, const struct weft_nvme_cmd *cmd,
			const union identify_data *data)
{
	const struct weft_ns *ns = weft_ctrlr_find_ns(ctrlr, cmd->nsid);
	uint8_t cns = (uint8_t)cmd->cdw10;

	if (cns == WEFT_NVME_CNS_ACTIVE_NS_LIST)
		weft_recognition_listed(ctrlr, cmd->nsid, data->nsids, WEFT_COUNT_OF(data->nsids));
	else if (ns && (cns == WEFT_NVME_CNS_NS || cns == WEFT_NVME_CNS_NS_DESCRIPTORS))
		weft_recognition_described(ctrlr, ns, cns == WEFT_NVME_CNS_NS_DESCRIPTORS);
}

uint16_t weft_cmd_identify(struct weft_ctrlr *ctrlr, struct weft_request *request)
{
	union identify_data data = { .bytes = { 0 } };

	if (request->length != sizeof(data))
		return WEFT_REFUSE(WEFT_NVME_SGL_LENGTH_INVALID);

	uint16_t status = identify(ctrlr, &request->cmd, &data);

	if (status == WEFT_NVME_SUCCESS)
		note_answer(ctrlr, &request->cmd, &data);
	weft_admin_reply(request, &data, sizeof(data), 0);
	return status;
}
