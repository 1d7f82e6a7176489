// The whole public API. Classes that these headers name but do not define are no part of it.
#pragma once

#include "ferrule/engine.h"
#include "ferrule/error.h"
#include "ferrule/graph.h"
#include "ferrule/operator.h"
#include "ferrule/options.h"
#include "ferrule/picture.h"
#include "ferrule/shape.h"
#include "ferrule/stream.h"
#include "ferrule/table.h"
#include "ferrule/tensor.h"
#include "ferrule/value.h"
#include "ferrule/value_info.h"
#include "ferrule/vision.h"
