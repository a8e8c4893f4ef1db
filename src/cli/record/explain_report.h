/* The explanation that `backtrail record --full` prints when the program has failed. */
#ifndef BACKTRAIL_CLI_RECORD_EXPLAIN_REPORT_H
#define BACKTRAIL_CLI_RECORD_EXPLAIN_REPORT_H

/* Of the recording saved at PATH, on standard error. It gives up after a few seconds. */
void explain_report(const char *path);

#endif
