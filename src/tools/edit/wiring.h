// Edits that move a tensor's readers. The model's outputs keep their names through all of them.
#pragma once

#include "tools/edit/document.h"

namespace ferrule::tools {

Variables outputs_of(const Item& item);
/// Throws, naming the item, if it has no such output.
ir::Variable* output_of(const Item& item, size_t index);

/// The outputs of the item with this name. If the name is a tensor's, returns only that tensor,
/// whichever output of its node it is.
Variables tensors_meant(Document& document, const std::string& name);

/// Redirects the readers of `from` to `to`, except readers that `to` itself depends on.
void move_readers(Document& document, ir::Variable* from, ir::Variable* to);

void insert_before(Document& document, Item& anchor, size_t input, ir::Node* node);
void insert_after(Document& document, ir::Variable* tensor, ir::Node* node);

/// Deletes an item, and replaces some of its outputs by other tensors.
void remove_in_favour_of(Document& document, Item& item,
                         const std::map<size_t, ir::Variable*>& heirs);

/// Deletes the producers of these tensors if they are unused, and then whatever that leaves unused.
void remove_unread(Document& document, Variables tensors);

}  // namespace ferrule::tools
