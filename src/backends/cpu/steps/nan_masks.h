// A uint8 tensor cannot hold NaN, so a mask travels beside it. A mask is two tensors: `any`, a Bool
// that says whether an element is NaN, and `cells`, which say which. Only where `any` is set are
// the cells written or read, so on ordinary data these steps return at once. The cells are uint8 of
// the tensor's shape, or with a last axis of 1 where all channels are alike.
//
//   ferrule.cpu::FindNaN(x, scale?, zero?) gives the mask of the elements that are not finite. With
//       a scale it also quantizes x, in the same pass, for a third output.
//   ferrule.cpu::SpreadNaN(any, cells) gives that of an NHWC convolution or pool with the
//       node's window, or without a "kernel_shape" that of a MatMul. "group" and
//       "output_channels" are a convolution's; a "group" of 0 keeps each channel to itself.
//   ferrule.cpu::MergeNaN(any, cells, any, cells) gives that of a sum.
//   ferrule.cpu::RestoreNaN(x, any, cells) is float32 x, with NaN where the mask says.
#pragma once

#include <cstdint>

namespace ferrule::cpu {

constexpr int64_t kGroupOfEachChannel = 0;

}  // namespace ferrule::cpu
