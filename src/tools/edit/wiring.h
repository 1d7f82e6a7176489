// Edits that move a tensor's readers. The model's outputs keep their names through all of them.
#pragma once

#include "tools/edit/document.h"

namespace ferrule::tools {

Variables outputs_of(const Item& item);
/// Throws, naming the item, if it has no such output.
ir::Variable* output_of(const Item& item, size_t index);

/// The outputs of the item of this name. But a tensor's name means that very tensor, whichever
/// output of its node it is.
Variables tensors_meant(Document& document, const std::string& name);

/// Gives the readers of `from` to `to`, but for those that `to` itself is made from.
void move_readers(Document& document, ir::Variable* from, ir::Variable* to);

void insert_before(Document& document, Item& anchor, size_t input, ir::Node* node);
void insert_after(Document& document, ir::Variable* tensor, ir::Node* node);

/// Deletes an item, of which each of some outputs has a tensor to take its place.
void remove_in_favour_of(Document& document, Item& item,
                         const std::map<size_t, ir::Variable*>& heirs);

/// Deletes what makes these tensors if nothing needs it, and then what only that needed.
void remove_unread(Document& document, Variables tensors);

}  // namespace ferrule::tools
