//! The contract descriptor, in which the runtime describes its own structures.

use serde_json::Value;
use stackbraid_snapshot::{Address, Fields, Memory, WORD};

const MAGIC: &[u8] = b"DNCCDAC\0";
const JSON_SIZE: u64 = 12;
const JSON: u64 = 16;
const POINTERS: u64 = 32;
const SIZE: u64 = 40;
const LARGEST_JSON: u32 = 1 << 20;

/// The algorithms that we follow, by the names and versions that the runtime gives them.
const CONTRACTS: [(&str, u64); 3] =
    [("ExecutionManager", 2), ("Loader", 1), ("RuntimeTypeSystem", 1)];

/// Declares the offsets that we use, each with the type and the field that it is listed under.
/// The field `!` is the type's size.
macro_rules! layout {
    ($($name:ident: $type:literal $field:literal,)*) => {
        #[derive(Debug)]
        pub struct Layout {
            /// The root of the table that leads from an address to its `RangeSection`.
            pub code_map: Address,
            $(pub $name: u64,)*
        }

        impl Layout {
            fn with_offsets(code_map: Address, types: &Value) -> Result<Self, String> {
                let offset = |name: &str, field: &str| {
                    let entry = &types[name][field];
                    let offset = entry.as_u64().or(entry[0].as_u64()).filter(|&offset| offset < 1 << 16);
                    offset.ok_or_else(|| format!("it lacks {name}.{field}"))
                };
                Ok(Self { code_map, $($name: offset($type, $field)?,)* })
            }
        }
    };
}

layout! {
    code_map_top: "RangeSectionMap" "TopLevelData",
    fragment_start: "RangeSectionFragment" "RangeBegin",
    fragment_end: "RangeSectionFragment" "RangeEndOpen",
    fragment_section: "RangeSectionFragment" "RangeSection",
    fragment_next: "RangeSectionFragment" "Next",
    section_start: "RangeSection" "RangeBegin",
    section_end: "RangeSection" "RangeEndOpen",
    section_flags: "RangeSection" "Flags",
    section_heap: "RangeSection" "HeapList",
    section_module: "RangeSection" "R2RModule",
    heap_map_base: "CodeHeapListNode" "MapBase",
    heap_map: "CodeHeapListNode" "HeaderMap",
    header_method: "RealCodeHeader" "MethodDesc",
    header_function_count: "RealCodeHeader" "NumUnwindInfos",
    header_functions: "RealCodeHeader" "UnwindInfos",
    image_header: "ReadyToRunInfo" "ReadyToRunHeader",
    image_composite: "ReadyToRunInfo" "CompositeInfo",
    image_function_count: "ReadyToRunInfo" "NumRuntimeFunctions",
    image_functions: "ReadyToRunInfo" "RuntimeFunctions",
    image_thunks: "ReadyToRunInfo" "DelayLoadMethodCallThunks",
    image_methods: "ReadyToRunInfo" "EntryPointToMethodDescMap",
    hash_buckets: "HashMap" "Buckets",
    bucket_size: "Bucket" "!",
    bucket_keys: "Bucket" "Keys",
    bucket_values: "Bucket" "Values",
    method_token: "MethodDesc" "Flags3AndTokenRemainder",
    method_index: "MethodDesc" "ChunkIndex",
    method_flags: "MethodDesc" "Flags",
    dynamic_flags: "StoredSigMethodDesc" "ExtendedFlags",
    dynamic_name: "DynamicMethodDesc" "MethodName",
    chunk_size: "MethodDescChunk" "!",
    chunk_type: "MethodDescChunk" "MethodTable",
    chunk_token: "MethodDescChunk" "FlagsAndTokenRange",
    type_module: "MethodTable" "Module",
    type_token: "MethodTable" "MTFlags2",
    module_assembly: "Module" "Assembly",
    module_file: "Module" "PEAssembly",
    module_path: "Module" "Path",
    module_image: "Module" "ReadyToRunInfo",
    module_emitted: "Module" "DynamicMetadata",
    module_methods: "Module" "MethodDefToDescMap",
    module_type_refs: "Module" "TypeRefToMethodTableMap",
    map_data: "ModuleLookupMap" "TableData",
    map_count: "ModuleLookupMap" "Count",
    map_next: "ModuleLookupMap" "Next",
    map_flags: "ModuleLookupMap" "SupportedFlagsMask",
    assembly_is_collectible: "Assembly" "IsCollectible",
    file_image: "PEAssembly" "PEImage",
    file_loaded: "PEImage" "LoadedImageLayout",
    loaded_base: "PEImageLayout" "Base",
    loaded_flags: "PEImageLayout" "Flags",
    emitted_size: "DynamicMetadata" "Size",
    emitted_data: "DynamicMetadata" "Data",
}

impl Layout {
    /// Reads the descriptor of the library loaded at `base`. It is `None` until the loader has
    /// relocated that; an error says what we don't understand.
    pub fn read(
        memory: &dyn Memory,
        base: Address,
        descriptor: Address,
    ) -> Result<Option<Self>, String> {
        let Some(header) = memory.bytes(descriptor, SIZE) else { return Ok(None) };
        let pointer = |at| header.pointer_at(at).filter(|&pointer| pointer > base);
        if !header.starts_with(MAGIC) {
            // Its page may not yet be mapped from the right place in the file.
            return pointer(JSON).map_or(Ok(None), |_| Err("its signature is wrong".into()));
        }
        let (Some(json), Some(pointers)) = (pointer(JSON), pointer(POINTERS)) else {
            return Ok(None);
        };
        let size = header.u32_at(JSON_SIZE).unwrap_or(0).min(LARGEST_JSON);
        let Some(text) = memory.bytes(json, size.into()) else { return Ok(None) };
        let json: Value =
            serde_json::from_slice(&text).map_err(|error| format!("it is not JSON: {error}"))?;
        if json["version"] != 0 {
            return Err(format!("it has version {}", json["version"]));
        }
        if let Some((name, _)) =
            CONTRACTS.iter().find(|(name, version)| json["contracts"][name] != *version)
        {
            return Err(format!("its contract {name} has version {}", json["contracts"][name]));
        }
        let index = json["globals"]["ExecutionManagerCodeRangeMapAddress"][0][0].as_u64();
        let slot = pointers + index.ok_or("it lacks the map of code")?.wrapping_mul(WORD);
        let code_map = memory.pointer(slot).filter(|&code_map| code_map > base);
        code_map.map(|code_map| Self::with_offsets(code_map, &json["types"])).transpose()
    }
}
