/* Checks that this machine can record: kernel, privileges, cgroups, and a self-test that samples a child process. */
#pragma once

#include "check/findings.h"
#include "record/session.h"

/* `defaults` are record's options, without a target. */
void machine_check(const struct session_options *defaults, struct findings *findings);

/* Checks the kernel and the privileges. Returns whether they allow recording. */
bool machine_check_preconditions(struct findings *findings);
