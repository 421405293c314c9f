/* Constants of GCC's AutoFDO (gcov) file format, for its writer and its reader. */
#pragma once

enum {
    GCOV_MAGIC = 0x67636461,
    GCOV_TAG_SUMMARY = 0xa8000000,
    GCOV_TAG_NAMES = 0xaa000000,
    GCOV_TAG_FUNCTIONS = 0xac000000,
    GCOV_TAG_MODULES = 0xae000000,
    GCOV_TAG_WORKING_SET = 0xaf000000,
};
