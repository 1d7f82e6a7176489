// A uint8 tensor cannot hold NaN, so a mask is passed along with it. A mask is two tensors: `any`,
// a Bool that says whether any element is NaN, and `cells`, which marks those elements. The cells
// are written and read only if `any` is set, so on ordinary data these steps return at once. The
// cells are uint8 of the tensor's shape, or have a last axis of 1 if all channels are alike.
//
//   ferrule.cpu::FindNaN(x, scale?, zero?) gives the mask of the elements that are not finite. With
//       a scale it also quantizes x, in the same pass, for a third output.
//   ferrule.cpu::SpreadNaN(any, cells) gives the mask of an NHWC convolution or pool with the
//       node's window, or without a "kernel_shape" that of a MatMul. "group" and
//       "output_channels" are a convolution's; a "group" of 0 keeps each channel to itself.
//   ferrule.cpu::MergeNaN(any, cells, any, cells) gives the mask of a sum.
//   ferrule.cpu::RestoreNaN(x, any, cells) is float32 x, with NaN where the mask says.
#pragma once

#include <cstdint>

namespace ferrule::cpu {

constexpr int64_t kGroupOfEachChannel = 0;

}  // namespace ferrule::cpu
