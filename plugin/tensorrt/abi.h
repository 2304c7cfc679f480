// The binary layout of TensorRT's plugin interfaces, as far as trtmc needs it. The order of the
// virtual functions is the contract. //tests:abi_check compares all of it with an SDK's headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace trtmc::abi {

enum class DataType : int32_t {
  kFLOAT,
  kHALF,
  kINT8,
  kINT32,
  kBOOL,
  kUINT8,
  kFP8,
  kBF16,
  kINT64,
  kINT4,
  kFP4,
};
enum class TensorFormat : int32_t { kLINEAR };
enum class DimensionOperation : int32_t {
  kSUM,
  kPROD,
  kMAX,
  kMIN,
  kSUB,
  kFLOOR_DIV = 7,
  kCEIL_DIV,
};
enum class PluginFieldType : int32_t { kCHAR = 6 };
enum class LogSeverity : int32_t { kERROR = 1, kWARNING };

constexpr int kMaxDims = 8;

// Extent is int32_t in TensorRT 8, and int64_t from 10 on.
template <class Extent>
struct Dims {
  int32_t nbDims;
  Extent d[kMaxDims];
};

template <class Extent>
struct PluginTensorDesc {
  Dims<Extent> dims;
  DataType type;
  TensorFormat format;
  float scale;
};

struct PluginField {
  const char* name;
  const void* data;
  PluginFieldType type;
  int32_t length;
};

struct PluginFieldCollection {
  int32_t nbFields;
  const PluginField* fields;
};

struct IDimensionExpr;

struct DimsExprs {
  int32_t nbDims;
  const IDimensionExpr* d[kMaxDims];
};

template <class Extent>
struct VExprBuilder {
  virtual ~VExprBuilder() = default;
  virtual const IDimensionExpr* constant(Extent value) = 0;
  virtual const IDimensionExpr* operation(DimensionOperation op, const IDimensionExpr& first,
                                          const IDimensionExpr& second) = 0;
  // From TensorRT 10 on.
  virtual const IDimensionExpr* declareSizeTensor(int32_t outputIndex, const IDimensionExpr& opt,
                                                  const IDimensionExpr& upper) = 0;
};

template <class Extent>
struct IExprBuilder {
  const void* vtable;
  VExprBuilder<Extent>* mImpl;
};

// TensorRT 8.6.
namespace v2 {

using Desc = PluginTensorDesc<int32_t>;
using ExprBuilder = IExprBuilder<int32_t>;

struct DynamicDesc {
  Desc desc;
  Dims<int32_t> min, max;
};

constexpr int32_t kTensorRTVersion = 8600;
constexpr int32_t kDynamicExt = 3;

// IPluginV2, IPluginV2Ext and IPluginV2DynamicExt in one. The `static` functions serve plugins of
// fixed shape, and give the answers of a dynamic one, which reads none of their arguments.
struct Plugin {
  virtual int32_t getTensorRTVersion() const noexcept {
    return kDynamicExt << 24 | kTensorRTVersion;
  }
  virtual const char* getPluginType() const noexcept = 0;
  virtual const char* getPluginVersion() const noexcept = 0;
  virtual int32_t getNbOutputs() const noexcept = 0;
  virtual Dims<int32_t> staticGetOutputDimensions() noexcept { return {-1, {}}; }
  virtual bool staticSupportsFormat() const noexcept { return false; }
  virtual void staticConfigureWithFormat() noexcept {}
  virtual int32_t initialize() noexcept { return 0; }
  virtual void terminate() noexcept {}
  virtual size_t staticGetWorkspaceSize() const noexcept { return 0; }
  virtual int32_t staticEnqueue() noexcept { return 1; }
  virtual size_t getSerializationSize() const noexcept = 0;
  virtual void serialize(void* buffer) const noexcept = 0;
  virtual void destroy() noexcept = 0;
  virtual Plugin* clone() const noexcept = 0;
  virtual void setPluginNamespace(const char* name) noexcept = 0;
  virtual const char* getPluginNamespace() const noexcept = 0;
  virtual ~Plugin() = default;

  virtual DataType getOutputDataType(int32_t index, const DataType* inputTypes,
                                     int32_t nbInputs) const noexcept = 0;
  virtual bool isOutputBroadcastAcrossBatch() const noexcept { return false; }
  virtual bool canBroadcastInputAcrossBatch() const noexcept { return true; }
  virtual void staticConfigurePlugin() noexcept {}
  virtual void attachToContext(void* /*cudnn*/, void* /*cublas*/, void* /*allocator*/) noexcept {}
  virtual void detachFromContext() noexcept {}

  virtual DimsExprs getOutputDimensions(int32_t index, const DimsExprs* inputs, int32_t nbInputs,
                                        ExprBuilder& builder) noexcept = 0;
  virtual bool supportsFormatCombination(int32_t position, const Desc* inOut, int32_t nbInputs,
                                         int32_t nbOutputs) noexcept = 0;
  virtual void configurePlugin(const DynamicDesc* in, int32_t nbInputs, const DynamicDesc* out,
                               int32_t nbOutputs) noexcept = 0;
  virtual size_t getWorkspaceSize(const Desc* in, int32_t nbInputs, const Desc* out,
                                  int32_t nbOutputs) const noexcept = 0;
  virtual int32_t enqueue(const Desc* in, const Desc* out, const void* const* inputs,
                          void* const* outputs, void* workspace, void* stream) noexcept = 0;
};

struct Creator {
  virtual int32_t getTensorRTVersion() const noexcept { return kTensorRTVersion; }
  virtual const char* getPluginName() const noexcept = 0;
  virtual const char* getPluginVersion() const noexcept = 0;
  virtual const PluginFieldCollection* getFieldNames() noexcept = 0;
  virtual Plugin* createPlugin(const char* name, const PluginFieldCollection* fields) noexcept = 0;
  virtual Plugin* deserializePlugin(const char* name, const void* data, size_t size) noexcept = 0;
  virtual void setPluginNamespace(const char* name) noexcept = 0;
  virtual const char* getPluginNamespace() const noexcept = 0;
  virtual ~Creator() = default;
};

}  // namespace v2

// TensorRT 10 and 11, and TensorRT-RTX.
namespace v3 {

using Desc = PluginTensorDesc<int64_t>;
using ExprBuilder = IExprBuilder<int64_t>;

struct DynamicDesc {
  Desc desc;
  Dims<int64_t> min, max, opt;
};

enum class APILanguage : int32_t { kCPP };
enum class PluginCapabilityType : int32_t { kCORE, kBUILD, kRUNTIME };
enum class TensorRTPhase : int32_t { kBUILD, kRUNTIME };

struct InterfaceInfo {
  const char* kind;
  int32_t major, minor;
};

struct Versioned {
  virtual APILanguage getAPILanguage() const noexcept { return APILanguage::kCPP; }
  virtual InterfaceInfo getInterfaceInfo() const noexcept = 0;
  virtual ~Versioned() = default;
};

struct Plugin : Versioned {
  static constexpr InterfaceInfo kInfo{"PLUGIN", 1, 0};
  InterfaceInfo getInterfaceInfo() const noexcept override { return kInfo; }
  virtual Versioned* getCapabilityInterface(PluginCapabilityType type) noexcept = 0;
  virtual Plugin* clone() noexcept = 0;
};

struct Core : Versioned {
  static constexpr InterfaceInfo kInfo{"PLUGIN_V3ONE_CORE", 1, 0};
  InterfaceInfo getInterfaceInfo() const noexcept override { return kInfo; }
  virtual const char* getPluginName() const noexcept = 0;
  virtual const char* getPluginVersion() const noexcept = 0;
  virtual const char* getPluginNamespace() const noexcept = 0;
};

struct Build : Versioned {
  static constexpr InterfaceInfo kInfo{"PLUGIN_V3ONE_BUILD", 1, 0};
  static constexpr InterfaceInfo kInfoWithAliases{"PLUGIN_V3ONE_BUILD", 2, 0};
  virtual int32_t configurePlugin(const DynamicDesc* in, int32_t nbInputs, const DynamicDesc* out,
                                  int32_t nbOutputs) noexcept = 0;
  virtual int32_t getOutputDataTypes(DataType* outputTypes, int32_t nbOutputs,
                                     const DataType* inputTypes,
                                     int32_t nbInputs) const noexcept = 0;
  virtual int32_t getOutputShapes(const DimsExprs* inputs, int32_t nbInputs,
                                  const DimsExprs* shapeInputs, int32_t nbShapeInputs,
                                  DimsExprs* outputs, int32_t nbOutputs,
                                  ExprBuilder& builder) noexcept = 0;
  virtual bool supportsFormatCombination(int32_t position, const DynamicDesc* inOut,
                                         int32_t nbInputs, int32_t nbOutputs) noexcept = 0;
  virtual int32_t getNbOutputs() const noexcept = 0;
  virtual size_t getWorkspaceSize(const DynamicDesc* in, int32_t nbInputs, const DynamicDesc* out,
                                  int32_t nbOutputs) const noexcept = 0;
  virtual int32_t getValidTactics(int32_t* /*tactics*/, int32_t /*count*/) noexcept { return 0; }
  virtual int32_t getNbTactics() noexcept { return 0; }
  virtual const char* getTimingCacheID() noexcept { return nullptr; }
  virtual int32_t getFormatCombinationLimit() noexcept { return 100; }
  virtual const char* getMetadataString() noexcept = 0;
  virtual int32_t getAliasedInput(int32_t output) noexcept = 0;  // from 10.3 on
};

struct Runtime : Versioned {
  static constexpr InterfaceInfo kInfo{"PLUGIN_V3ONE_RUNTIME", 1, 0};
  InterfaceInfo getInterfaceInfo() const noexcept override { return kInfo; }
  virtual int32_t setTactic(int32_t /*tactic*/) noexcept { return 0; }
  virtual int32_t onShapeChange(const Desc* in, int32_t nbInputs, const Desc* out,
                                int32_t nbOutputs) noexcept = 0;
  virtual int32_t enqueue(const Desc* in, const Desc* out, const void* const* inputs,
                          void* const* outputs, void* workspace, void* stream) noexcept = 0;
  virtual Plugin* attachToContext(void* resources) noexcept = 0;
  virtual const PluginFieldCollection* getFieldsToSerialize() noexcept = 0;
};

struct Creator : Versioned {
  static constexpr InterfaceInfo kInfo{"PLUGIN CREATOR_V3ONE", 1, 0};
  InterfaceInfo getInterfaceInfo() const noexcept override { return kInfo; }
  virtual Plugin* createPlugin(const char* name, const PluginFieldCollection* fields,
                               TensorRTPhase phase) noexcept = 0;
  virtual const PluginFieldCollection* getFieldNames() noexcept = 0;
  virtual const char* getPluginName() const noexcept = 0;
  virtual const char* getPluginVersion() const noexcept = 0;
  virtual const char* getPluginNamespace() const noexcept = 0;
};

}  // namespace v3

// IPluginRegistry::registerCreator, the one function of the registry that the plugin calls: its
// place in the vtable of each major version.
constexpr int kRegisterCreator8 = 0, kRegisterCreator10 = 12, kRegisterCreator11 = 8;

// TensorRT 11 put the functions of a versioned interface ahead of the logger's own.
struct Unversioned {};

template <class Base>
struct Logger : Base {
  virtual void log(LogSeverity severity, const char* message) noexcept = 0;
};

template <class Base>
struct LoggerFinder : Base {
  virtual Logger<Base>* findLogger() = 0;
};

}  // namespace trtmc::abi
