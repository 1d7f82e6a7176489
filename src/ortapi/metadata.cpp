// What a model says about itself.
#include "ortapi/allocators.h"
#include "ortapi/session.h"
#include "ortapi/table.h"

struct OrtModelMetadata : ferrule::Metadata {};

namespace ferrule::ortapi {
namespace {

template <std::string Metadata::* Field>
void fill_text_slot(auto& slot) {
  slot = [](const OrtModelMetadata& metadata, OrtAllocator& allocator, char*& out) {
    out = allocate_text(allocator, metadata.*Field).release();
  };
}

}  // namespace

void fill_metadata_slots(OrtApi& api) {
  using Given = const OrtModelMetadata&;
  api.SessionGetModelMetadata = [](const OrtSession& session, OrtModelMetadata*& out) {
    out = new OrtModelMetadata{session.model->engine.metadata()};
    out->version = session.model->version;
  };
  api.ReleaseModelMetadata.deletes();
  fill_text_slot<&Metadata::producer_name>(api.ModelMetadataGetProducerName);
  fill_text_slot<&Metadata::graph_name>(api.ModelMetadataGetGraphName);
  fill_text_slot<&Metadata::domain>(api.ModelMetadataGetDomain);
  fill_text_slot<&Metadata::description>(api.ModelMetadataGetDescription);
  fill_text_slot<&Metadata::graph_description>(api.ModelMetadataGetGraphDescription);
  api.ModelMetadataGetVersion = [](Given metadata, int64_t& out) { out = metadata.version; };

  api.ModelMetadataLookupCustomMetadataMap = [](Given metadata, OrtAllocator& allocator,
                                                std::string_view key, char*& out) {
    const auto found = metadata.properties.find(std::string(key));
    out = nullptr;
    if (found != metadata.properties.end()) out = allocate_text(allocator, found->second).release();
  };
  api.ModelMetadataGetCustomMetadataMapKeys = [](Given metadata, OrtAllocator& allocator,
                                                 char**& out, int64_t& count) {
    std::vector<Allocated<char>> keys;
    for (const auto& entry : metadata.properties) {
      keys.push_back(allocate_text(allocator, entry.first));
    }
    out = allocate_array<char*>(allocator, keys.size()).release();
    for (size_t i = 0; i < keys.size(); ++i) out[i] = keys[i].release();
    count = keys.size();
  };
}

}  // namespace ferrule::ortapi
