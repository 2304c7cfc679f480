// Compares plugin/tensorrt/abi.h with an SDK's headers: every size, offset, value and vtable slot.
#include <NvInferRuntime.h>
#include <doctest/doctest.h>

#include <cstring>
#include <type_traits>

#include "plugin/tensorrt/abi.h"

#if defined(TRT_MAJOR_RTX)
#define SDK_VERSION 1100
#else
#define SDK_VERSION (NV_TENSORRT_MAJOR * 100 + NV_TENSORRT_MINOR)
#endif

namespace {

namespace nv = nvinfer1;
namespace ours = trtmc::abi;
#if SDK_VERSION < 1000
namespace api = ours::v2;
using Extent = int32_t;
#else
namespace api = ours::v3;
using Extent = int64_t;
#endif

// In the Itanium C++ ABI, a pointer to a virtual function is one more than its vtable offset.
template <class Member>
ptrdiff_t slot(Member member) {
  ptrdiff_t words[2];
  std::memcpy(words, &member, sizeof words);
  REQUIRE(words[0] % 2 == 1);
  return words[0] / sizeof(void*);
}

// A function that a derived class adds comes just after the last slot.
template <class Interface>
struct Extended : Interface {
  virtual void next() = 0;
};

}  // namespace

#define VALUE(Theirs, Ours, name) CHECK(int(Theirs::name) == int(Ours::name))
#define FIELD(Theirs, Ours, name)                        \
  CHECK(offsetof(Theirs, name) == offsetof(Ours, name)); \
  CHECK(sizeof(Theirs::name) == sizeof(Ours::name));     \
  CHECK(sizeof(Theirs) == sizeof(Ours))
#define RENAMED(Theirs, theirs, Ours, name) CHECK(slot(&Theirs::theirs) == slot(&Ours::name))
#define SLOT(Theirs, Ours, name) RENAMED(Theirs, name, Ours, name)
#define LENGTH(Theirs, Ours) RENAMED(Extended<Theirs>, next, Extended<Ours>, next)

TEST_CASE("values") {
#define TYPE(name) VALUE(nv::DataType, ours::DataType, name)
  TYPE(kFLOAT);
  TYPE(kHALF);
  TYPE(kINT8);
  TYPE(kINT32);
  TYPE(kBOOL);
  TYPE(kUINT8);
  TYPE(kFP8);
#if SDK_VERSION >= 1000
  TYPE(kBF16);
  TYPE(kINT64);
  TYPE(kINT4);
#endif
#if SDK_VERSION >= 1008
  TYPE(kFP4);
#endif
#define OPERATION(name) VALUE(nv::DimensionOperation, ours::DimensionOperation, name)
  OPERATION(kSUM);
  OPERATION(kPROD);
  OPERATION(kMAX);
  OPERATION(kMIN);
  OPERATION(kSUB);
  OPERATION(kFLOOR_DIV);
  OPERATION(kCEIL_DIV);
  VALUE(nv::TensorFormat, ours::TensorFormat, kLINEAR);
  VALUE(nv::PluginFieldType, ours::PluginFieldType, kCHAR);
  VALUE(nv::ILogger::Severity, ours::LogSeverity, kERROR);
  VALUE(nv::ILogger::Severity, ours::LogSeverity, kWARNING);
}

TEST_CASE("structs") {
  FIELD(nv::Dims, ours::Dims<Extent>, nbDims);
  FIELD(nv::Dims, ours::Dims<Extent>, d);
  FIELD(nv::DimsExprs, ours::DimsExprs, nbDims);
  FIELD(nv::DimsExprs, ours::DimsExprs, d);
#define DESC(name) FIELD(nv::PluginTensorDesc, api::Desc, name)
  DESC(dims);
  DESC(type);
  DESC(format);
  DESC(scale);
#define RANGE(name) FIELD(nv::DynamicPluginTensorDesc, api::DynamicDesc, name)
  RANGE(desc);
  RANGE(min);
  RANGE(max);
#if SDK_VERSION >= 1000
  RANGE(opt);
#endif
#define PLUGIN_FIELD(member) FIELD(nv::PluginField, ours::PluginField, member)
  PLUGIN_FIELD(name);
  PLUGIN_FIELD(data);
  PLUGIN_FIELD(type);
  PLUGIN_FIELD(length);
  FIELD(nv::PluginFieldCollection, ours::PluginFieldCollection, nbFields);
  FIELD(nv::PluginFieldCollection, ours::PluginFieldCollection, fields);
  FIELD(nv::IExprBuilder, api::ExprBuilder, mImpl);
}

TEST_CASE("what the plugin calls") {
  SLOT(nv::apiv::VExprBuilder, ours::VExprBuilder<Extent>, constant);
  SLOT(nv::apiv::VExprBuilder, ours::VExprBuilder<Extent>, operation);
#if SDK_VERSION >= 1000
  SLOT(nv::apiv::VExprBuilder, ours::VExprBuilder<Extent>, declareSizeTensor);
#endif
  using Base = std::conditional_t<(SDK_VERSION >= 1100), ours::v3::Versioned, ours::Unversioned>;
  SLOT(nv::ILogger, ours::Logger<Base>, log);
  SLOT(nv::ILoggerFinder, ours::LoggerFinder<Base>, findLogger);
#if SDK_VERSION < 1000
  CHECK(slot(&nv::IPluginRegistry::registerCreator) == ours::kRegisterCreator8);
#else
  using Register = bool (nv::IPluginRegistry::*)(nv::IPluginCreatorInterface&, const char*);
  CHECK(slot<Register>(&nv::IPluginRegistry::registerCreator) ==
        (SDK_VERSION < 1100 ? ours::kRegisterCreator10 : ours::kRegisterCreator11));
#endif
}

#if SDK_VERSION < 1000

TEST_CASE("IPluginV2DynamicExt") {
  CHECK(int(nv::PluginVersion::kV2_DYNAMICEXT) == api::kDynamicExt);
  CHECK(NV_TENSORRT_VERSION / 100 == api::kTensorRTVersion / 100);
#define V2(name) SLOT(nv::IPluginV2, api::Plugin, name)
  V2(getTensorRTVersion);
  V2(getPluginType);
  V2(getPluginVersion);
  V2(getNbOutputs);
  V2(initialize);
  V2(terminate);
  V2(getSerializationSize);
  V2(serialize);
  V2(destroy);
  V2(clone);
  V2(setPluginNamespace);
  V2(getPluginNamespace);
  RENAMED(nv::IPluginV2, getOutputDimensions, api::Plugin, staticGetOutputDimensions);
  RENAMED(nv::IPluginV2, supportsFormat, api::Plugin, staticSupportsFormat);
  RENAMED(nv::IPluginV2, configureWithFormat, api::Plugin, staticConfigureWithFormat);
  RENAMED(nv::IPluginV2, getWorkspaceSize, api::Plugin, staticGetWorkspaceSize);
  RENAMED(nv::IPluginV2, enqueue, api::Plugin, staticEnqueue);
#define EXT(name) SLOT(nv::IPluginV2Ext, api::Plugin, name)
  EXT(getOutputDataType);
  EXT(isOutputBroadcastAcrossBatch);
  EXT(canBroadcastInputAcrossBatch);
  EXT(attachToContext);
  EXT(detachFromContext);
  RENAMED(nv::IPluginV2Ext, configurePlugin, api::Plugin, staticConfigurePlugin);

  // These names are overloaded, so each is picked by its parameters.
  using Dynamic = nv::IPluginV2DynamicExt;
  using Desc = const nv::PluginTensorDesc*;
  using Range = const nv::DynamicPluginTensorDesc*;
#define DYNAMIC(Result, name, parameters) \
  CHECK(slot<Result(Dynamic::*) parameters>(&Dynamic::name) == slot(&api::Plugin::name))
  DYNAMIC(nv::DimsExprs, getOutputDimensions,
          (int32_t, const nv::DimsExprs*, int32_t, nv::IExprBuilder&));
  DYNAMIC(bool, supportsFormatCombination, (int32_t, Desc, int32_t, int32_t));
  DYNAMIC(void, configurePlugin, (Range, int32_t, Range, int32_t));
  DYNAMIC(size_t, getWorkspaceSize, (Desc, int32_t, Desc, int32_t) const);
  DYNAMIC(int32_t, enqueue, (Desc, Desc, const void* const*, void* const*, void*, cudaStream_t));
  LENGTH(Dynamic, api::Plugin);

#define CREATOR(name) SLOT(nv::IPluginCreator, api::Creator, name)
  CREATOR(getTensorRTVersion);
  CREATOR(getPluginName);
  CREATOR(getPluginVersion);
  CREATOR(getFieldNames);
  CREATOR(createPlugin);
  CREATOR(deserializePlugin);
  CREATOR(setPluginNamespace);
  CREATOR(getPluginNamespace);
  LENGTH(nv::IPluginCreator, api::Creator);
}

#else

namespace {

// These functions return a constant, and read nothing of their object.
template <class Theirs>
void check_info(api::InterfaceInfo info) {
  alignas(Theirs) static char object[sizeof(Theirs)];
  const nv::InterfaceInfo theirs = reinterpret_cast<Theirs*>(object)->Theirs::getInterfaceInfo();
  CHECK(std::strcmp(theirs.kind, info.kind) == 0);
  CHECK(theirs.major == info.major);
  CHECK(theirs.minor == info.minor);
}

}  // namespace

TEST_CASE("IPluginV3") {
  VALUE(nv::APILanguage, api::APILanguage, kCPP);
  VALUE(nv::TensorRTPhase, api::TensorRTPhase, kBUILD);
  VALUE(nv::TensorRTPhase, api::TensorRTPhase, kRUNTIME);
#define CAPABILITY(name) VALUE(nv::PluginCapabilityType, api::PluginCapabilityType, name)
  CAPABILITY(kCORE);
  CAPABILITY(kBUILD);
  CAPABILITY(kRUNTIME);
#define INFO(name) FIELD(nv::InterfaceInfo, api::InterfaceInfo, name)
  INFO(kind);
  INFO(major);
  INFO(minor);
  SLOT(nv::IVersionedInterface, api::Versioned, getAPILanguage);
  SLOT(nv::IVersionedInterface, api::Versioned, getInterfaceInfo);
  LENGTH(nv::IVersionedInterface, api::Versioned);

  check_info<nv::IPluginV3>(api::Plugin::kInfo);
  SLOT(nv::IPluginV3, api::Plugin, getCapabilityInterface);
  SLOT(nv::IPluginV3, api::Plugin, clone);
  LENGTH(nv::IPluginV3, api::Plugin);

  check_info<nv::IPluginV3OneCore>(api::Core::kInfo);
#define CORE(name) SLOT(nv::IPluginV3OneCore, api::Core, name)
  CORE(getPluginName);
  CORE(getPluginVersion);
  CORE(getPluginNamespace);
  LENGTH(nv::IPluginV3OneCore, api::Core);

  check_info<nv::IPluginV3OneBuild>(api::Build::kInfo);
#define BUILD(name) SLOT(nv::IPluginV3OneBuild, api::Build, name)
  BUILD(configurePlugin);
  BUILD(getOutputDataTypes);
  BUILD(getOutputShapes);
  BUILD(supportsFormatCombination);
  BUILD(getNbOutputs);
  BUILD(getWorkspaceSize);
  BUILD(getValidTactics);
  BUILD(getNbTactics);
  BUILD(getTimingCacheID);
  BUILD(getFormatCombinationLimit);
  BUILD(getMetadataString);
  RENAMED(Extended<nv::IPluginV3OneBuild>, next, api::Build, getAliasedInput);
#if SDK_VERSION >= 1003
  check_info<nv::IPluginV3OneBuildV2>(api::Build::kInfoWithAliases);
  SLOT(nv::IPluginV3OneBuildV2, api::Build, getAliasedInput);
  LENGTH(nv::IPluginV3OneBuildV2, api::Build);
#endif

  check_info<nv::IPluginV3OneRuntime>(api::Runtime::kInfo);
#define RUNTIME(name) SLOT(nv::IPluginV3OneRuntime, api::Runtime, name)
  RUNTIME(setTactic);
  RUNTIME(onShapeChange);
  RUNTIME(enqueue);
  RUNTIME(attachToContext);
  RUNTIME(getFieldsToSerialize);
  LENGTH(nv::IPluginV3OneRuntime, api::Runtime);

  check_info<nv::IPluginCreatorV3One>(api::Creator::kInfo);
#define CREATOR(name) SLOT(nv::IPluginCreatorV3One, api::Creator, name)
  CREATOR(createPlugin);
  CREATOR(getFieldNames);
  CREATOR(getPluginName);
  CREATOR(getPluginVersion);
  CREATOR(getPluginNamespace);
  LENGTH(nv::IPluginCreatorV3One, api::Creator);
}

#endif
