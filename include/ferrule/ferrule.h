// The whole public API.
#pragma once

#include "ferrule/engine.h"
#include "ferrule/error.h"
#include "ferrule/graph.h"
#include "ferrule/options.h"
#include "ferrule/picture.h"
#include "ferrule/shape.h"
#include "ferrule/stream.h"
#include "ferrule/tensor.h"
#include "ferrule/value.h"
#include "ferrule/value_info.h"
#include "ferrule/vision.h"
