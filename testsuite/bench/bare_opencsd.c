/* The yardstick: counts the instructions in framed ETMv4 trace with OpenCSD and nothing else.
 *
 *   bare_opencsd TRACE [unit CONFIGR TRACEIDR IDR0 IDR1 IDR2 IDR8 | code FILE ADDRESS]...
 */
#include <fcntl.h>
#include <inttypes.h>
#include <opencsd/c_api/opencsd_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum {
	UNIT_WORDS = 7,
	CODE_WORDS = 3,
};

static uint64_t total;

static ocsd_datapath_resp_t count(const void *context, ocsd_trc_index_t index, uint8_t trace_id,
				  const ocsd_generic_trace_elem *element)
{
	if (element->elem_type == OCSD_GEN_TRC_ELEM_INSTR_RANGE)
		total += element->num_instr_range;
	return OCSD_RESP_CONT;
}

static const uint8_t *map_file(const char *path, uint32_t *size)
{
	int fd = open(path, O_RDONLY);
	struct stat file;

	if (fd < 0 || fstat(fd, &file) < 0)
		exit(EXIT_FAILURE);
	*size = (uint32_t)file.st_size;
	return mmap(NULL, *size, PROT_READ, MAP_PRIVATE, fd, 0);
}

static ocsd_err_t add_unit(dcd_tree_handle_t tree, char **words)
{
	ocsd_etmv4_cfg config = { .arch_ver = ARCH_V8, .core_prof = profile_CortexA };
	uint32_t *const registers[] = {
		&config.reg_configr, &config.reg_traceidr, &config.reg_idr0,
		&config.reg_idr1,    &config.reg_idr2,     &config.reg_idr8
	};
	uint8_t trace_id;

	for (int i = 1; i < UNIT_WORDS; i++)
		*registers[i - 1] = (uint32_t)strtoul(words[i], NULL, 0);
	return ocsd_dt_create_decoder(tree, OCSD_BUILTIN_DCD_ETMV4I, OCSD_CREATE_FLG_FULL_DECODER,
				      &config, &trace_id);
}

static ocsd_err_t add_code(dcd_tree_handle_t tree, char **words)
{
	uint32_t size;
	const uint8_t *code = map_file(words[1], &size);

	return ocsd_dt_add_buffer_mem_acc(tree, strtoull(words[2], NULL, 0), OCSD_MEM_SPACE_ANY,
					  code, size);
}

int main(int argc, char **argv)
{
	dcd_tree_handle_t tree =
		ocsd_create_dcd_tree(OCSD_TRC_SRC_FRAME_FORMATTED,
				     OCSD_DFRMTR_FRAME_MEM_ALIGN | OCSD_DFRMTR_RESET_ON_4X_FSYNC);

	if (argc < 2)
		return EXIT_FAILURE;
	for (int i = 2; i < argc;) {
		int is_unit = strcmp(argv[i], "unit") == 0;
		char **words = argv + i;

		i += is_unit ? UNIT_WORDS : CODE_WORDS;
		if (i > argc || (is_unit ? add_unit : add_code)(tree, words) != OCSD_OK)
			return EXIT_FAILURE;
	}
	ocsd_dt_set_gen_elem_outfn(tree, count, NULL); /* It reaches only decoders that exist. */

	uint32_t size;
	const uint8_t *trace = map_file(argv[1], &size);
	for (uint32_t done = 0, used = 0; done < size; done += used) {
		if (OCSD_DATA_RESP_IS_FATAL(ocsd_dt_process_data(tree, OCSD_OP_DATA, done,
								 size - done, trace + done, &used)))
			return EXIT_FAILURE;
	}
	ocsd_dt_process_data(tree, OCSD_OP_EOT, 0, 0, NULL, NULL);
	printf("%" PRIu64 "\n", total);
	return EXIT_SUCCESS;
}
