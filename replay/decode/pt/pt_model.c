#include "replay/decode/pt/pt_model.h"

/* The fields of the signature. */
enum {
	FIELD_BITS = 4,
	FIELD_MASK = 0xf,
	MODEL_SHIFT = 4,
	FAMILY_SHIFT = 8,
	EXTENDED_MODEL_SHIFT = 16,
	EXTENDED_FAMILY_SHIFT = 20,
};

struct pt_model pt_model_of_signature(uint32_t signature)
{
	/* The extended fields are zero in processors to which they do not apply. */
	uint8_t extended_family = (uint8_t)(signature >> EXTENDED_FAMILY_SHIFT);
	uint8_t extended_model = signature >> EXTENDED_MODEL_SHIFT & FIELD_MASK;

	return (struct pt_model){
		.family = (signature >> FAMILY_SHIFT & FIELD_MASK) + extended_family,
		.model = (signature >> MODEL_SHIFT & FIELD_MASK) | extended_model << FIELD_BITS,
		.stepping = signature & FIELD_MASK,
	};
}
