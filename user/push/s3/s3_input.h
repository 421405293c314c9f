/* Reads s3:// inputs. Workers list, download, decode and add the objects, so the calling process parses no response,
 * and gets only their sum. */
#pragma once

#include "store/directory_merger.h"

extern const struct object_store s3_object_store;
