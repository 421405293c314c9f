/* Predicts the feature index of a build of newer sources from the two source trees, where no such build exists. */
#pragma once

#include "pgo/retarget/build_view.h"

/* Adds the functions of `old_view`, which has the old tree, to `index`, at their lines in `new_tree`. A function that
 * neither tree has, such as one of a system header, is unchanged. Does not finish `index`. Returns whether any file is
 * in both trees. */
bool text_projection_add(struct feature_index *index, struct build_view *old_view, struct source_tree *old_tree,
                         struct source_tree *new_tree);
