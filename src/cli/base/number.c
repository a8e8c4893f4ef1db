#include "src/cli/base/number.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
	BITS_PER_UNIT = 10,
};

static struct bkt_error *invalid_number(const char *text)
{
	return error_new(BKT_ERROR_INVALID, "Invalid number \"%s\".", text);
}

static struct bkt_error *too_large(void)
{
	return error_new(BKT_ERROR_INVALID, "Numeric constant too large.");
}

struct bkt_error *number_read(const char **text, uint64_t *ret)
{
	const char *start = *text;
	char *end;

	if (!isdigit((unsigned char)*start))
		return invalid_number(start);
	errno = 0;
	*ret = strtoull(start, &end, strncasecmp(start, "0x", 2) == 0 ? 16 : 10);
	if (errno == ERANGE)
		return too_large();
	*text = end;
	return NULL;
}

struct bkt_error *number_parse(const char *text, uint64_t *ret)
{
	const char *rest = text;

	TRY(number_read(&rest, ret));
	return *rest ? invalid_number(text) : NULL;
}

struct bkt_error *number_parse_pid(const char *text, pid_t *ret)
{
	uint64_t pid = 0;
	struct bkt_error *error = number_parse(text, &pid);

	if (error || pid == 0 || pid > INT_MAX) {
		error_free(error);
		return error_new(BKT_ERROR_INVALID, "Illegal process-id: %s.", text);
	}
	*ret = (pid_t)pid;
	return NULL;
}

struct bkt_error *number_parse_size(const char *text, uint64_t *ret)
{
	static const char units[] = "kmgt";
	const char *rest = text;
	unsigned shift = 0;

	TRY(number_read(&rest, ret));
	rest += strspn(rest, " ");

	const char *unit = *rest ? strchr(units, tolower((unsigned char)*rest)) : NULL;
	if (unit) {
		shift = (unit - units + 1) * BITS_PER_UNIT;
		rest += tolower((unsigned char)rest[1]) == 'i' ? 2 : 1;
	}
	if (*rest && strcasecmp(rest, "b") != 0)
		return invalid_number(text);
	if (*ret > UINT64_MAX >> shift)
		return too_large();
	*ret <<= shift;
	return NULL;
}

static bool read_field(const char **text, uint64_t limit, uint64_t *ret)
{
	struct bkt_error *error = number_read(text, ret);
	bool valid = !error && *ret <= limit;

	error_free(error);
	return valid;
}

struct bkt_error *number_parse_cpu(const char *text, struct cpu_model *ret)
{
	const char *rest = text;
	uint64_t family = 0;
	uint64_t model = 0;
	uint64_t stepping = 0;
	bool valid = read_field(&rest, UINT16_MAX, &family) && *rest++ == '/' &&
		     read_field(&rest, UINT8_MAX, &model);

	if (valid && *rest)
		valid = *rest++ == '/' && read_field(&rest, UINT8_MAX, &stepping) && !*rest;
	if (!valid)
		return error_new(BKT_ERROR_INVALID,
				 "\"%s\" is not FAMILY/MODEL[/STEPPING], such as 6/85/4.", text);
	*ret = (struct cpu_model){ true, family, model, stepping };
	return NULL;
}

struct bkt_error *number_parse_chaos(const char *text, struct chaos_settings *ret)
{
	uint64_t seed = 0;

	if (text)
		TRY(number_parse(text, &seed));
	*ret = (struct chaos_settings){ .is_on = true, .has_seed = text != NULL, .seed = seed };
	return NULL;
}
