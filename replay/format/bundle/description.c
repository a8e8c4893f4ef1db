#include "replay/format/bundle/description.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <json-c/json.h>

#include "replay/base/file.h"
#include "replay/base/text.h"

enum {
	MAX_DESCRIPTION_SIZE = 16 << 20, /* The manual states it. */
	MAX_TIME_SHIFT = 63,
};

enum need {
	OPTIONAL,
	REQUIRED,
};

/* *RET is NULL if an optional member is absent or null. */
static struct bkt_error *get(struct json_object *object, const char *name, enum json_type type,
			     enum need need, struct json_object **ret)
{
	*ret = json_object_object_get(object, name);
	if (!*ret && need == REQUIRED)
		return error_new(BKT_ERROR_BAD_DATA, "a member \"%s\" is missing", name);
	if (*ret && !json_object_is_type(*ret, type))
		return error_new(BKT_ERROR_BAD_DATA, "\"%s\" is not a JSON %s", name,
				 json_type_to_name(type));
	return NULL;
}

static struct bkt_error *get_string(struct json_object *object, const char *name, enum need need,
				    const char **ret)
{
	struct json_object *value = NULL;

	TRY(get(object, name, json_type_string, need, &value));
	*ret = json_object_get_string(value);
	return NULL;
}

/* LLDB writes the numbers that may need 64 bits as strings, in decimal or in hex. */
static struct bkt_error *get_number(struct json_object *object, const char *name, uint64_t limit,
				    uint64_t *ret)
{
	const char *text = json_object_get_string(json_object_object_get(object, name));
	char *end;

	if (!text)
		return get_string(object, name, REQUIRED, &text);
	errno = 0;
	*ret = strtoull(text, &end, 0);
	if (!isdigit((unsigned char)*text) || *end || errno || *ret > limit)
		return error_new(BKT_ERROR_BAD_DATA, "\"%s\" is not a number from 0 to %" PRIu64,
				 name, limit);
	return NULL;
}

static struct bkt_error *get_id(struct json_object *object, const char *name, int32_t *ret)
{
	uint64_t number = 0;

	TRY(get_number(object, name, INT32_MAX, &number));
	*ret = (int32_t)number;
	return NULL;
}

struct parsing {
	struct bundle_description *description;
	int32_t pid; /* Of the process that is being read. */
};

static struct bkt_error *
read_each(struct parsing *parsing, struct json_object *object, const char *name,
	  struct bkt_error *(*read_item)(struct parsing *parsing, struct json_object *item))
{
	struct json_object *array = NULL;

	TRY(get(object, name, json_type_array, OPTIONAL, &array));
	for (size_t i = 0; array && i < json_object_array_length(array); i++)
		TRY(error_wrap(read_item(parsing, json_object_array_get_idx(array, i)), "%s[%zu]",
			       name, i));
	return NULL;
}

static struct bkt_error *read_module(struct parsing *parsing, struct json_object *item)
{
	struct bundle_module module = { .pid = parsing->pid };

	TRY(get_string(item, "systemPath", REQUIRED, &module.system_path));
	TRY(get_string(item, "file", OPTIONAL, &module.file));
	TRY(get_string(item, "uuid", OPTIONAL, &module.uuid));
	TRY(get_number(item, "loadAddress", UINT64_MAX, &module.load_address));
	return vector_push(&parsing->description->modules, module);
}

static struct bkt_error *read_thread(struct parsing *parsing, struct json_object *item)
{
	struct bundle_thread thread = { .pid = parsing->pid };

	TRY(get_id(item, "tid", &thread.tid));
	TRY(get_string(item, "iptTrace", OPTIONAL, &thread.trace));
	if (thread.trace && parsing->description->cpus.count)
		return error_new(BKT_ERROR_BAD_DATA, "both the thread and the CPUs have trace");
	return vector_push(&parsing->description->threads, thread);
}

static struct bkt_error *read_process(struct parsing *parsing, struct json_object *item)
{
	TRY(get_id(item, "pid", &parsing->pid));
	TRY(read_each(parsing, item, "modules", read_module));
	return read_each(parsing, item, "threads", read_thread);
}

static struct bkt_error *read_cpu(struct parsing *parsing, struct json_object *item)
{
	struct bundle_cpu cpu = { 0 };

	TRY(get_id(item, "id", &cpu.id));
	TRY(get_string(item, "iptTrace", REQUIRED, &cpu.trace));
	TRY(get_string(item, "contextSwitchTrace", REQUIRED, &cpu.switches));
	return vector_push(&parsing->description->cpus, cpu);
}

static struct bkt_error *read_processor(struct bundle_description *description)
{
	struct json_object *info = NULL;
	const char *vendor = NULL;

	TRY(get(description->root, "cpuInfo", json_type_object, OPTIONAL, &info));
	TRY(get_string(info, "vendor", OPTIONAL, &vendor));
	description->is_intel = vendor && strcmp(vendor, "GenuineIntel") == 0;
	if (!description->is_intel)
		return NULL;
	TRY(get_number(info, "family", UINT16_MAX, &description->family));
	TRY(get_number(info, "model", UINT8_MAX, &description->model));
	return get_number(info, "stepping", UINT8_MAX, &description->stepping);
}

static struct bkt_error *read_clock(struct bundle_description *description)
{
	struct json_object *clock = NULL;

	TRY(get(description->root, "tscPerfZeroConversion", json_type_object,
		description->cpus.count ? REQUIRED : OPTIONAL, &clock));
	if (!clock)
		return NULL;
	TRY(get_number(clock, "timeMult", UINT32_MAX, &description->time_multiplier));
	if (!description->time_multiplier && description->cpus.count)
		return error_new(BKT_ERROR_BAD_DATA, "\"timeMult\" is 0");
	TRY(get_number(clock, "timeShift", MAX_TIME_SHIFT, &description->time_shift));
	return get_number(clock, "timeZero", UINT64_MAX, &description->time_zero);
}

static struct bkt_error *read_root(struct bundle_description *description)
{
	struct parsing parsing = { description };
	const char *type = "";

	TRY(get_string(description->root, "type", REQUIRED, &type));
	if (strcmp(type, "intel-pt") != 0)
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "the type of trace is \"%s\", and only \"intel-pt\" is read",
				 type);
	if (json_object_object_get(description->root, "kernel"))
		return error_new(BKT_ERROR_UNSUPPORTED, "bundles of kernel trace are not read");
	TRY(read_processor(description));
	TRY(read_each(&parsing, description->root, "cpus", read_cpu));
	TRY(read_clock(description));
	return read_each(&parsing, description->root, "processes", read_process);
}

struct bkt_error *bundle_description_read(const char *path, struct bundle_description *ret)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	AUTO_FREE char *text = NULL;

	TRY(file_read_all(path, MAX_DESCRIPTION_SIZE, NULL, &text));

	struct json_tokener *tokener = json_tokener_new();
	if (!tokener)
		return error_no_memory();

	size_t start = text_starts_with(text, byte_order_mark) ? strlen(byte_order_mark) : 0;
	ret->root = json_tokener_parse_ex(tokener, text + start, -1);

	enum json_tokener_error status = json_tokener_get_error(tokener);
	size_t offset = start + json_tokener_get_parse_end(tokener);
	json_tokener_free(tokener);
	if (status != json_tokener_success)
		return error_new(BKT_ERROR_BAD_DATA, "%s: offset %zu: bad JSON: %s", path, offset,
				 json_tokener_error_desc(status));
	return error_wrap(read_root(ret), "%s", path);
}

void bundle_description_deinit(struct bundle_description *description)
{
	json_object_put(description->root);
	vector_deinit(&description->modules);
	vector_deinit(&description->threads);
	vector_deinit(&description->cpus);
}
