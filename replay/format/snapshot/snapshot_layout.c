#include "replay/format/snapshot/snapshot_layout.h"

#include <inttypes.h>
#include <strings.h>

#include "replay/base/text.h"

enum {
	MAX_DEVICES = 1024,
	MAX_BUFFERS = 256,
	MAX_ENTRIES = 1 << 20, /* In all device files. */
	TRACE_ID_MASK = 0x7f,
};

/* By how a device's type begins. */
static const struct {
	const char *prefix;
	enum coresight_protocol protocol;
} protocols[] = {
	{ "ETM3", CORESIGHT_ETM3 }, { "ETMv3", CORESIGHT_ETM3 }, { "PTM", CORESIGHT_PTM },
	{ "PFT", CORESIGHT_PTM },   { "ETM4", CORESIGHT_ETM4 },  { "ETMv4", CORESIGHT_ETM4 },
	{ "ETE", CORESIGHT_ETE },
};

struct reading {
	struct snapshot_layout *layout;
	const char *directory;
	const struct observer *observer;
	size_t entries;
};

static struct bkt_error *read_device(struct reading *reading, const char *file_name)
{
	struct snapshot_layout *layout = reading->layout;
	const struct ini_section *section = NULL;

	TRY(vector_push(&layout->devices, (struct snapshot_device){ 0 }));

	struct snapshot_device *device = vector_last(&layout->devices);
	TRY(ini_file_read(&device->file, reading->directory, file_name));
	vector_for_each(counted, &device->file.sections)
		reading->entries += 1 + counted->entries.count;
	if (reading->entries > MAX_ENTRIES)
		return error_new(BKT_ERROR_BAD_DATA, "%s: the devices have more than %d lines",
				 reading->directory, MAX_ENTRIES);

	TRY(ini_need_section(&device->file, "device", &section));
	device->type = ini_find(section, "type") ? ini_find(section, "type")->value : "";
	return ini_need_text(section, "name", &device->name);
}

static struct bkt_error *read_devices(struct reading *reading)
{
	const struct ini_section *list = NULL;

	TRY(ini_need_section(&reading->layout->index, "device_list", &list));
	if (list->entries.count > MAX_DEVICES)
		return error_new(BKT_ERROR_BAD_DATA, "%s lists %zu devices, and the limit is %d",
				 list->path, list->entries.count, MAX_DEVICES);
	vector_for_each(entry, &list->entries)
		TRY(error_wrap(read_device(reading, entry->value), "%s:%u", list->path,
			       entry->line));
	return NULL;
}

static const struct snapshot_device *find_device(const struct snapshot_layout *layout,
						 const char *name)
{
	vector_for_each(device, &layout->devices) {
		if (strcasecmp(device->name, name) == 0)
			return device;
	}
	return NULL;
}

static const struct snapshot_device *core_of(const struct snapshot_layout *layout,
					     const struct snapshot_device *source)
{
	const struct ini_section *cores = ini_find_section(&layout->metadata, "core_trace_sources");

	if (!cores)
		return NULL;
	vector_for_each(entry, &cores->entries) {
		if (strcasecmp(entry->value, source->name) == 0)
			return find_device(layout, entry->key);
	}
	return NULL;
}

static struct bkt_error *read_register(const struct ini_section *registers, const char *name,
				       uint32_t *ret)
{
	uint64_t value = 0;

	TRY(ini_need_number(registers, name, &value));
	*ret = (uint32_t)value;
	return NULL;
}

static struct bkt_error *read_registers(const struct ini_file *file, struct coresight_unit *unit)
{
	bool is_armv7 = unit->protocol == CORESIGHT_ETM3 || unit->protocol == CORESIGHT_PTM;
	const struct ini_section *registers = NULL;
	uint32_t trace_id = 0;

	TRY(ini_need_section(file, "regs", &registers));
	TRY(read_register(registers, is_armv7 ? "ETMTRACEIDR" : "TRCTRACEIDR", &trace_id));
	unit->trace_id = trace_id & TRACE_ID_MASK;
	TRY(read_register(registers, is_armv7 ? "ETMCR" : "TRCCONFIGR", &unit->config));
	TRY(read_register(registers, is_armv7 ? "ETMIDR" : "TRCIDR0", &unit->idr0));
	TRY(read_register(registers, is_armv7 ? "ETMCCER" : "TRCIDR1", &unit->idr1));
	if (is_armv7)
		return NULL;
	TRY(read_register(registers, "TRCIDR2", &unit->idr2));
	if (ini_find(registers, "TRCIDR8"))
		TRY(read_register(registers, "TRCIDR8", &unit->idr8));
	if (ini_find(registers, "TRCDEVARCH"))
		TRY(read_register(registers, "TRCDEVARCH", &unit->devarch));
	return NULL;
}

static bool find_protocol(const char *type, enum coresight_protocol *ret)
{
	for (size_t i = 0; i < ARRAY_SIZE(protocols); i++) {
		if (strncasecmp(type, protocols[i].prefix, strlen(protocols[i].prefix)) == 0) {
			*ret = protocols[i].protocol;
			return true;
		}
	}
	return false;
}

static struct bkt_error *add_source(struct reading *reading, struct snapshot_buffer *buffer,
				    const struct snapshot_device *device)
{
	struct snapshot_source source = { .device = device, .unit.is_lenient = true };

	if (!find_protocol(device->type, &source.unit.protocol)) {
		observer_notice(
			reading->observer,
			"%s in buffer %s is skipped: its type, %s, is not instruction trace",
			device->name, buffer->name, device->type);
		return NULL;
	}
	TRY(read_registers(&device->file, &source.unit));
	source.core = core_of(reading->layout, device);
	source.unit.is_microcontroller = source.core && strcasestr(source.core->type, "-M");

	vector_for_each(other, &buffer->sources) {
		if (other->device == device)
			return NULL;
		if (buffer->format == CORESIGHT_RAW || other->unit.trace_id == source.unit.trace_id)
			return error_new(BKT_ERROR_BAD_DATA,
					 "%s: nothing tells %s from %s in buffer %s",
					 reading->layout->metadata.path, other->device->name,
					 device->name, buffer->name);
	}
	return vector_push(&buffer->sources, source);
}

static bool list_has(const char *list, const char *name)
{
	for (size_t length = strlen(name); *list; list += strcspn(list, ",")) {
		list += strspn(list, ", \t");
		if (strncasecmp(list, name, length) == 0 &&
		    strchr(",", list[length + strspn(list + length, " \t")]))
			return true;
	}
	return false;
}

static int compare_sources(const void *left, const void *right)
{
	const struct snapshot_source *a = left;
	const struct snapshot_source *b = right;

	return a->unit.trace_id - b->unit.trace_id;
}

static struct bkt_error *add_sources(struct reading *reading, struct snapshot_buffer *buffer)
{
	const struct ini_section *sources = NULL;

	TRY(ini_need_section(&reading->layout->metadata, "source_buffers", &sources));
	vector_for_each(entry, &sources->entries) {
		if (!list_has(entry->value, buffer->name))
			continue;

		/* If a source without a device file has written anything, the decoder says so. */
		const struct snapshot_device *device = find_device(reading->layout, entry->key);
		if (device)
			TRY(add_source(reading, buffer, device));
	}
	vector_sort(&buffer->sources, compare_sources);
	for (size_t i = 0; i < buffer->sources.count; i++)
		buffer->sources.items[i].unit.cpu = (int32_t)i;
	return NULL;
}

static struct bkt_error *read_buffer(struct reading *reading, const char *section_name)
{
	struct snapshot_layout *layout = reading->layout;
	const struct ini_section *section = NULL;
	struct snapshot_buffer buffer = { 0 };
	const char *format = NULL;

	TRY(ini_need_section(&layout->metadata, section_name, &section));
	TRY(ini_need_text(section, "name", &buffer.name));
	TRY(ini_need_text(section, "file", &buffer.files));
	TRY(ini_need_text(section, "format", &format));
	if (strcasecmp(format, "source_data") == 0) {
		buffer.format = CORESIGHT_RAW;
	} else if (strcasecmp(format, "coresight") != 0) {
		observer_notice(
			reading->observer,
			"buffer %s is skipped: its format is %s, not coresight or source_data",
			buffer.name, format);
		return NULL;
	}

	TRY(vector_push(&layout->buffers, buffer));
	TRY(add_sources(reading, vector_last(&layout->buffers)));
	if (!vector_last(&layout->buffers)->sources.count) {
		observer_notice(reading->observer,
				"buffer %s is skipped: no ETM, PTM or ETE writes to it",
				buffer.name);
		layout->buffers.count--;
	}
	return NULL;
}

static struct bkt_error *read_buffers(struct reading *reading)
{
	const struct ini_section *section = NULL;
	const char *list = NULL;
	size_t count = 0;

	TRY(ini_need_section(&reading->layout->metadata, "trace_buffers", &section));
	TRY(ini_need_text(section, "buffers", &list));

	AUTO_FREE char *names = strdup(list);
	if (!names)
		return error_no_memory();
	for (char *rest = names; rest;) {
		const char *name = text_trim(strsep(&rest, ","));

		if (!*name)
			continue;
		if (++count > MAX_BUFFERS)
			return error_new(BKT_ERROR_BAD_DATA, "%s lists more than %d buffers",
					 section->path, MAX_BUFFERS);
		TRY(read_buffer(reading, name));
	}
	if (!reading->layout->buffers.count)
		return error_new(
			BKT_ERROR_BAD_DATA,
			"%s: [source_buffers] names no ETM, PTM or ETE device for any buffer",
			reading->layout->metadata.path);
	return NULL;
}

struct bkt_error *snapshot_layout_read(struct snapshot_layout *layout, const char *directory,
				       const struct observer *observer)
{
	struct reading reading = { layout, directory, observer };
	const struct ini_section *section = NULL;
	const char *metadata = NULL;

	TRY(ini_file_read(&layout->index, directory, SNAPSHOT_INDEX));
	TRY(ini_need_section(&layout->index, "trace", &section));
	TRY(ini_need_text(section, "metadata", &metadata));
	TRY(ini_file_read(&layout->metadata, directory, metadata));
	TRY(read_devices(&reading));
	return read_buffers(&reading);
}

void snapshot_layout_deinit(struct snapshot_layout *layout)
{
	vector_for_each(buffer, &layout->buffers)
		vector_deinit(&buffer->sources);
	vector_deinit(&layout->buffers);
	vector_for_each(device, &layout->devices)
		ini_file_deinit(&device->file);
	vector_deinit(&layout->devices);
	ini_file_deinit(&layout->metadata);
	ini_file_deinit(&layout->index);
}
