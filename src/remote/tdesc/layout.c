#include "src/remote/tdesc/layout.h"

#include <assert.h>
#include <limits.h>

void layout_begin(struct layout *layout, const char *architecture)
{
	fprintf(layout->description.stream,
		"<?xml version=\"1.0\"?>\n<!DOCTYPE target SYSTEM \"gdb-target.dtd\">\n<target>\n"
		"<architecture>%s</architecture>\n<osabi>GNU/Linux</osabi>\n",
		architecture);
}

void layout_feature(struct layout *layout, const char *name)
{
	fprintf(layout->description.stream, "%s<feature name=\"org.gnu.gdb.%s\">\n",
		layout->in_feature ? "</feature>\n" : "", name);
	layout->in_feature = true;
}

void layout_flags(struct layout *layout, const char *type, const struct flag_info *flags)
{
	FILE *xml = layout->description.stream;

	fprintf(xml, "<flags id=\"%s\" size=\"4\">\n", type);
	for (const struct flag_info *flag = flags; flag->name; flag++)
		fprintf(xml, "<field name=\"%s\" start=\"%u\" end=\"%u\"/>\n", flag->name,
			flag->bit, flag->bit);
	fputs("</flags>\n", xml);
}

void layout_lanes(struct layout *layout, const char *type, const struct lane_info *lanes)
{
	FILE *xml = layout->description.stream;

	for (const struct lane_info *lane = lanes; lane->name; lane++) {
		if (lane->count > 1)
			fprintf(xml, "<vector id=\"%s_%s\" type=\"%s\" count=\"%u\"/>\n", type,
				lane->name, lane->type, lane->count);
	}
	fprintf(xml, "<union id=\"%s\">\n", type);
	for (const struct lane_info *lane = lanes; lane->name; lane++) {
		if (lane->count > 1)
			fprintf(xml, "<field name=\"%s\" type=\"%s_%s\"/>\n", lane->name, type,
				lane->name);
		else
			fprintf(xml, "<field name=\"%s\" type=\"%s\"/>\n", lane->name, lane->type);
	}
	fputs("</union>\n", xml);
}

void layout_add(struct layout *layout, struct register_info info)
{
	FILE *xml = layout->description.stream;

	assert(layout->count < MAX_LAYOUT_REGISTERS && info.size <= MAX_REGISTER_SIZE);
	info.stored_size = info.stored_size ?: info.size;
	layout->registers[layout->count++] = info;

	fprintf(xml, "<reg name=\"%s\" bitsize=\"%u\" type=\"%s\"", info.name, info.size * CHAR_BIT,
		info.type);
	if (info.group)
		fprintf(xml, " group=\"%s\"", info.group);
	fputs("/>\n", xml);
}

void layout_add_series(struct layout *layout, struct register_info info, unsigned first,
		       unsigned count, unsigned stride)
{
	int prefix = (int)strcspn(info.name, "#");

	for (unsigned i = 0; i < count; i++) {
		struct register_info member = info;
		int length = snprintf(member.name, sizeof(member.name), "%.*s%u%s", prefix,
				      info.name, first + i, info.name + prefix + 1);

		if (length >= MAX_REGISTER_NAME)
			abort();
		member.offset += i * stride;
		layout_add(layout, member);
	}
}

static struct bkt_error *finish(struct layout *layout)
{
	layout->default_count = layout->default_count ?: layout->count;
	fputs("</feature>\n</target>\n", layout->description.stream);
	return message_finish(&layout->description);
}

struct bkt_error *layout_init(struct layout *layout, enum isa isa, bool is_live)
{
	memset(layout, 0, sizeof(*layout));
	TRY(message_init(&layout->description));

	switch (isa) {
	case ISA_X86_64:
		layout_describe_x86_64(layout, is_live);
		break;
	case ISA_X86_32:
		layout_describe_x86_32(layout);
		break;
	case ISA_A64:
		layout_describe_aarch64(layout, is_live);
		break;
	case ISA_A32:
	case ISA_T32:
		layout_describe_arm(layout);
		break;
	}
	return finish(layout);
}

struct bkt_error *layout_init_recorded(struct layout *layout, const uint8_t *xstate, size_t size)
{
	memset(layout, 0, sizeof(*layout));
	TRY(message_init(&layout->description));
	layout_describe_recorded_x86_64(layout, xstate, size);
	return finish(layout);
}

void layout_deinit(struct layout *layout)
{
	message_deinit(&layout->description);
}
