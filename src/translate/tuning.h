/* When hot code is translated again. Tests compare the three. */
#ifndef BACKTRAIL_TRANSLATE_TUNING_H
#define BACKTRAIL_TRANSLATE_TUNING_H

enum soft_tuning {
	TUNING_WHEN_HOT,
	TUNING_NEVER,
	TUNING_AT_EVERY_STOP,
};

#endif
