// Our own kernels. work.h says what each does.
#pragma once

#include <cuda_runtime_api.h>

#include "backends/cuda/work.h"

namespace ferrule::cuda {

cudaError_t launch(const Copy& work, cudaStream_t stream);
cudaError_t launch(const Parts& work, cudaStream_t stream);
cudaError_t launch(const Formula& work, cudaStream_t stream);
cudaError_t launch(const Exact& work, cudaStream_t stream);
cudaError_t launch(const Gather& work, cudaStream_t stream);
cudaError_t launch(const GatherElements& work, cudaStream_t stream);
cudaError_t launch(const Divide& work, cudaStream_t stream);
cudaError_t launch(const ArgExtreme& work, cudaStream_t stream);
cudaError_t launch(const TopK& work, cudaStream_t stream);
cudaError_t launch(const Suppress& work, cudaStream_t stream);
cudaError_t launch(const NonZero& work, cudaStream_t stream);
cudaError_t launch(const Unravel& work, cudaStream_t stream);
cudaError_t launch(const Softmax& work, cudaStream_t stream);
cudaError_t launch(const Normalize& work, cudaStream_t stream);
cudaError_t launch(const Reduce& work, cudaStream_t stream);
cudaError_t launch(const Resample& work, cudaStream_t stream);
cudaError_t launch(const Pool& work, cudaStream_t stream);
cudaError_t launch(const Depthwise& work, cudaStream_t stream);
cudaError_t launch(const SamplePicture& work, cudaStream_t stream);

}  // namespace ferrule::cuda
