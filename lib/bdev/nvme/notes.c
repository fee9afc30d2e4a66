#include "bdev/nvme/notes.h"

#define RECOVERY(name) WEFT_NOTE_MEMBER(NUMBER, #name, struct weft_nvme_recovery, name)
#define HOST(kind, name, member) WEFT_NOTE_MEMBER(kind, name, struct weft_host_ctrlr_info, member)
#define FOUND(kind, name, member) WEFT_NOTE_MEMBER(kind, name, struct weft_nvme_disk_note, found.member)
#define INFO(kind, name) WEFT_NOTE_MEMBER(kind, #name, struct weft_nvme_disk_note, info.name)

static const struct weft_note_member recovery_members[] = {
	RECOVERY(ctrlr_loss_timeout_sec),
	RECOVERY(reconnect_delay_sec),
	RECOVERY(fast_io_fail_timeout_sec),
	{ NULL },
};

static const struct weft_note_member host_members[] = {
	HOST(TEXT, "hostnqn", trid.hostnqn),
	HOST(NUMBER, "cap", cap),
	HOST(NUMBER, "version", version),
	HOST(BYTES, "identify", id),
	HOST(NUMBER, "io_queues", io_queues),
	HOST(NUMBER, "queue_depth_max", queue_depth_max),
	HOST(NUMBER, "transfer_max_bytes", transfer_max_bytes),
	HOST(NUMBER, "numa_node", numa_node),
	HOST(NUMBER, "quirks", quirks),
	HOST(FLAG, "has_ana", has_ana),
	{ NULL },
};

static const struct weft_note_member disk_members[] = {
	FOUND(NUMBER, "nsid", ns.nsid),
	FOUND(NUMBER, "blocks", ns.blocks),
	FOUND(NUMBER, "stripe_blocks", ns.stripe_blocks),
	FOUND(NUMBER, "ana_group", ns.ana_group),
	FOUND(BYTES, "namespace_uuid", ns.uuid),
	FOUND(BYTES, "identify", ns.id),
	FOUND(BYTES, "identity", identity),
	WEFT_NOTE_MEMBER(BYTES, "ana_state_by_slot", struct weft_nvme_disk_note, access),
	INFO(BYTES, uuid),
	INFO(NUMBER, block_size),
	INFO(NUMBER, physical_block_size),
	INFO(NUMBER, optimal_io_boundary),
	INFO(NUMBER, numa_node),
	INFO(FLAG, read_only),
	INFO(FLAG, volatile_cache),
	{ NULL },
};

void weft_nvme_put_trid(struct weft_parcel *out, const char *name, const struct weft_host_trid *trid)
{
	weft_note_begin(out, name);
	if (trid->is_pcie) {
		weft_note_put_text(out, "trtype", "PCIe");
		weft_note_put_text(out, "traddr", trid->pci_address);
	} else {
		const struct weft_address_text address = weft_address_format(&trid->address);

		weft_note_put_text(out, "trtype", address.trtype);
		weft_note_put_text(out, "traddr", address.traddr);
		weft_note_put_text(out, "trsvcid", address.trsvcid);
		weft_note_put_text(out, "subnqn", trid->subnqn);
		weft_note_put_text(out, "hostnqn", trid->hostnqn);
	}
	if (trid->source.ip.any.sa_family) {
		const struct weft_address_text source = weft_address_format(&trid->source);

		weft_note_put_text(out, "hostaddr", source.traddr);
		weft_note_put_text(out, "hostsvcid", source.trsvcid);
	}
	weft_note_end(out);
}

static const char *text_or_null(struct weft_note note, const char *name)
{
	const char *text = weft_note_text(note, name);

	return *text ? text : NULL;
}

int weft_nvme_get_trid(struct weft_note note, const char *name, struct weft_host_trid *trid,
		       struct weft_error *error)
{
	note = weft_note_child(note, name);

	const struct weft_host_trid_fields fields = {
		.trtype = text_or_null(note, "trtype"),
		.traddr = text_or_null(note, "traddr"),
		.trsvcid = text_or_null(note, "trsvcid"),
		.subnqn = text_or_null(note, "subnqn"),
		.hostnqn = text_or_null(note, "hostnqn"),
		.hostaddr = text_or_null(note, "hostaddr"),
		.hostsvcid = text_or_null(note, "hostsvcid"),
	};
	struct weft_error cause;

	if (weft_host_trid_set(trid, &fields, &cause))
		return weft_fail(error, cause.code, "the handover has a bad NVMe address: %s", cause.text);
	return 0;
}

void weft_nvme_put_path(struct weft_parcel *out, const struct weft_nvme_path_info *path)
{
	weft_nvme_put_trid(out, "trid", &path->opts.trid);
	weft_note_put_members(out, recovery_members, &path->opts.recovery);
	weft_note_put_members(out, host_members, &path->host);
}

int weft_nvme_get_path_note(struct weft_note note, struct weft_nvme_path_info *path, struct weft_error *error)
{
	if (weft_nvme_get_trid(note, "trid", &path->opts.trid, error))
		return error->code;
	weft_note_get_members(note, recovery_members, &path->opts.recovery);
	path->host.trid = path->opts.trid;
	weft_note_get_members(note, host_members, &path->host);
	return weft_nvme_check_recovery(&path->opts.recovery, error);
}

void weft_nvme_put_disk(struct weft_parcel *out, const struct weft_nvme_disk *disk)
{
	struct weft_nvme_disk_note note = { .found = { .ns = disk->ns, .identity = disk->identity },
					    .info = *weft_bdev_get_info(disk->bdev) };

	note.found.ns.blocks = weft_bdev_num_blocks(disk->bdev);
	for (unsigned slot = 0; slot < WEFT_NVME_PATHS_MAX; slot++)
		note.access[slot] = disk->access[slot];
	weft_note_put_members(out, disk_members, &note);
	weft_note_put_text(out, "storage", disk->storage);
	weft_note_put_number(out, "can_compare", note.info.ops >> WEFT_BDEV_COMPARE & 1);
	weft_note_put_number(out, "can_unmap", note.info.ops >> WEFT_BDEV_UNMAP & 1);
}

void weft_nvme_get_disk_note(struct weft_note note, struct weft_nvme_disk_note *disk)
{
	*disk = (struct weft_nvme_disk_note){ .info.ops = WEFT_BDEV_ALL_OPS };
	weft_note_get_members(note, disk_members, disk);
	disk->info.storage = weft_note_text(note, "storage");
	if (!weft_note_number(note, "can_compare", 1))
		disk->info.ops &= ~(1U << WEFT_BDEV_COMPARE);
	if (!weft_note_number(note, "can_unmap", 1))
		disk->info.ops &= ~(1U << WEFT_BDEV_UNMAP);
	disk->found.ns.block_size = disk->info.block_size;
	disk->found.ns.block_shift = (uint8_t)__builtin_ctz(disk->info.block_size ?: 1);
}
