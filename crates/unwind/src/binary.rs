//! What we know of one ELF file, shared by the processes that map it with one root and one user.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use stackbraid_arch::abi::CALL_PUSHES;
use stackbraid_arch::kernel::signal_frame;
use stackbraid_arch::{LONGEST_STUB, Outline, Target};
use stackbraid_cache::Cache;
use stackbraid_process::Root;
use stackbraid_profile::{CodeAddress, Frame, Kind, Module, Spot};
use stackbraid_symbols::{
    DebugInfo, Elf, Functions, LARGEST_READ, Origin, SymbolTable, Types, source_name,
};

use crate::cfi::{Cfi, Fde, Rule};
use crate::epilogue::Text;
use crate::frames::EitherRole;

/// No function that we decode is longer.
const LONGEST_FUNCTION: u64 = 1 << 20;

/// An ELF file. Its tables are read when they are first needed, and its addresses count as its
/// own symbols do.
pub struct Binary {
    /// How recordings name it.
    pub module: Rc<Module>,
    pub(crate) elf: Arc<Elf>,
    cfi: OnceCell<Cfi>,
    is_musl: OnceCell<bool>,
    exports: OnceCell<SymbolTable>,
    functions: OnceCell<Functions>,
    slots: OnceCell<FxHashMap<u64, usize>>,
    types: OnceCell<Option<Types>>,
    outlines: Cache<u64, Rc<Outline>>,
    /// Where the paths in it lead.
    pub(crate) root: Root,
    frames: Cache<(u64, Spot), Rc<EitherRole>>,
    newly_named: RefCell<FxHashSet<(u64, Spot)>>,
}

impl Binary {
    /// Reads the headers of the file that the target knows by `path`.
    pub(crate) fn open(file: File, path: String, root: Root) -> io::Result<Self> {
        let elf = Arc::new(Elf::parse(file)?);
        let build_id = elf.build_id.as_ref().map(|(id, _)| hex::encode(id)).unwrap_or_default();
        Ok(Self {
            module: Rc::new(Module { path, build_id }),
            elf,
            cfi: OnceCell::new(),
            is_musl: OnceCell::new(),
            exports: OnceCell::new(),
            functions: OnceCell::new(),
            slots: OnceCell::new(),
            types: OnceCell::new(),
            outlines: Cache::new("outlines", |outline| outline.weight()),
            root,
            frames: Cache::new("native frames", |frame| frame.weight()),
            newly_named: RefCell::default(),
        })
    }

    /// Roughly the bytes of the tables that have been read.
    pub(crate) fn weight(&self) -> usize {
        self.cfi.get().map_or(0, Cfi::weight)
            + self.exports.get().map_or(0, SymbolTable::weight)
            + self.functions.get().map_or(0, Functions::weight)
    }

    pub(crate) fn has_named_spots(&self) -> bool {
        !self.newly_named.borrow().is_empty()
    }

    /// The open file.
    pub fn file(&self) -> &File {
        self.elf.file.file()
    }

    /// What a search for its debug information starts from.
    pub fn origin(&self) -> Origin {
        Origin { elf: Arc::clone(&self.elf), root: self.root.clone() }
    }

    /// What its DWARF says of these structs, which must be the same in each call. The first is slow.
    pub fn types(&self, structs: &[&str]) -> Option<&Types> {
        let read = || DebugInfo::new(Vec::new()).types(&self.module, self.origin(), structs);
        self.types.get_or_init(read).as_ref()
    }

    /// The frame of the code at this address.
    pub(crate) fn frame(&self, offset: u64, spot: Spot) -> Rc<EitherRole> {
        self.frames.get_or_insert_with((offset, spot), || {
            self.newly_named.borrow_mut().insert((offset, spot));
            let code = Some(CodeAddress { module: Rc::clone(&self.module), offset, spot });
            Rc::new(EitherRole::new(Frame {
                code,
                ..Frame::new(Kind::Native, self.name_at(offset))
            }))
        })
    }

    /// The spots that frames have been made for since the last call.
    pub fn take_named_spots(&self) -> Vec<(u64, Spot)> {
        self.newly_named.take().into_iter().collect()
    }

    pub(crate) fn cfi(&self) -> &Cfi {
        self.cfi.get_or_init(|| Cfi::load(&self.elf).unwrap_or_default())
    }

    fn table(&self, name: &str) -> Option<SymbolTable> {
        SymbolTable::load(&self.elf, name, LARGEST_READ).ok()
    }

    fn exports(&self) -> &SymbolTable {
        self.exports.get_or_init(|| self.table(".dynsym").unwrap_or_default())
    }

    fn functions(&self) -> &Functions {
        self.functions.get_or_init(|| {
            let table = [".symtab", ".dynsym"].iter().find_map(|name| self.table(name));
            Functions::new(table.unwrap_or_default())
        })
    }

    /// Whether it has unwind information.
    pub fn has_unwind_information(&self) -> bool {
        !self.cfi().is_empty() || self.is_musl()
    }

    /// Whether it is musl, which finds the last stage of its loader by this name.
    pub(crate) fn is_musl(&self) -> bool {
        *self.is_musl.get_or_init(|| self.export("__dls3").is_some())
    }

    /// Whether it names more than its exported functions.
    pub fn has_symbols(&self) -> bool {
        self.elf.section(".symtab").is_some()
    }

    /// The address of an exported symbol.
    pub fn export(&self, name: &str) -> Option<u64> {
        self.exports().address_of(name)
    }

    /// The slots that the loader fills with functions and data, with their symbols' names.
    pub fn slots(&self) -> impl Iterator<Item = (u64, Cow<'_, str>)> {
        self.slot_symbols().iter().map(|(&slot, &symbol)| (slot, self.exports().name_of(symbol)))
    }

    /// The name of the symbol whose address the loader puts in this slot.
    pub(crate) fn slot_name(&self, slot: u64) -> Option<Cow<'_, str>> {
        Some(self.exports().name_of(*self.slot_symbols().get(&slot)?))
    }

    fn slot_symbols(&self) -> &FxHashMap<u64, usize> {
        self.slots.get_or_init(|| self.exports().slots(&self.elf))
    }

    /// What the file puts at these addresses, before it is relocated.
    pub fn bytes(&self, range: Range<u64>) -> Option<Vec<u8>> {
        self.elf.bytes(range)
    }

    /// The bytes of a section.
    pub fn section(&self, name: &str) -> Option<Vec<u8>> {
        self.elf.contents(self.elf.section(name)?)
    }

    /// The addresses of a section.
    pub fn section_range(&self, name: &str) -> Option<Range<u64>> {
        Some(self.elf.section(name)?.addresses.clone())
    }

    /// Its writable addresses.
    pub fn data_ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.elf
            .segments
            .iter()
            .filter(|segment| segment.writable)
            .map(|segment| segment.addresses.clone())
    }

    /// The slot that the PLT stub at this address jumps through.
    pub(crate) fn stub_slot(&self, address: u64) -> Option<u64> {
        let entry = self.elf.plt_entry(address)?;
        let code = self
            .bytes(entry..entry + LONGEST_STUB)
            .or_else(|| self.bytes(entry..entry + LONGEST_STUB / 2))?;
        stackbraid_arch::stub_slot(&code, entry)
    }

    /// The start of the function that holds this address. A cold part counts as its parent.
    pub fn function_at(&self, address: u64) -> Option<u64> {
        match self.cfi().fde_at(address) {
            _ if self.elf.plt_entry(address).is_some() => None,
            Some(fde) if self.is_cold_part(fde) => Some(fde.previous),
            Some(fde) => Some(fde.range.start),
            None => match self.functions().at(address) {
                Some((_, range)) => Some(range.start),
                None if self.is_musl() => self.unsized_function_at(address),
                None => None,
            },
        }
    }

    /// GCC moves a function's unlikely blocks ahead of all other code, and describes them right
    /// after the function. Unlike a function, they have a frame from their first instruction, or
    /// are entered by a conditional jump.
    fn is_cold_part(&self, fde: &Fde) -> bool {
        let start = fde.range.start;
        if let Some((name, _)) = self.functions().at(start) {
            return name.contains(".cold") && fde.previous != 0;
        }
        let branches_here = |parent: Rc<Outline>| {
            let inside = |target| matches!(target, Target::Direct(to) if fde.range.contains(&to));
            parent.jumps.iter().any(|jump| jump.conditional && inside(jump.target))
        };
        start < fde.previous
            && (self
                .cfi()
                .rule_at(start)
                .is_some_and(|rule| !rule.has_no_frame() && !rule.is_signal_frame)
                || self.outline_at(fde.previous).is_some_and(branches_here))
    }

    /// How control leaves the function, or the cold part, that holds this address.
    pub fn outline_at(&self, address: u64) -> Option<Rc<Outline>> {
        let described = self.cfi().fde_at(address).map(|fde| fde.range.clone());
        let range = described
            .or_else(|| Some(self.functions().at(address)?.1).filter(|range| !range.is_empty()))?;
        if let Some(outline) = self.outlines.get(&range.start) {
            return Some(outline);
        }
        let code =
            self.bytes(range.start..range.end.min(range.start.saturating_add(LONGEST_FUNCTION)))?;
        let outline = Rc::new(stackbraid_arch::outline(&code, range.start));
        self.outlines.insert(range.start, Rc::clone(&outline));
        Some(outline)
    }

    /// The outlines of the function that starts here and of its cold part.
    pub fn outlines_of(&self, function: u64) -> impl Iterator<Item = Rc<Outline>> {
        let next = self.cfi().fde_at(function).and_then(|fde| self.cfi().fde_at(fde.next));
        let cold = next.filter(|next| next.previous == function && self.is_cold_part(next));
        [Some(function), cold.map(|cold| cold.range.start)]
            .into_iter()
            .filter_map(|start| self.outline_at(start?))
    }

    pub(crate) fn rule_at(&self, address: u64) -> Option<Rule> {
        if self.cfi().fde_at(address).is_none()
            && let Some(registers) = signal_frame(address, |range| self.bytes(range))
        {
            return Some(Rule::of_signal_frame(registers));
        }
        // Some linkers describe no stubs. A stub has only jumped, unless it pushes to bind lazily.
        let is_stub = || {
            self.elf.plt_entry(address) == Some(address)
                || CALL_PUSHES == 0 && self.stub_slot(address).is_some()
        };
        // Nothing describes `_init`, where a new library takes its first page fault.
        let is_init =
            || self.elf.section(".init").is_some_and(|init| init.addresses.start == address);
        match self.cfi().rule_at(address) {
            None if is_stub() || is_init() => Some(Rule::at_entry()),
            None if self.is_musl() => self.rule_from_code(address),
            described => described,
        }
    }

    /// Gives `read` the code, and the start of the last function at or before `address` that has a name.
    fn with_text<T>(&self, address: u64, read: impl FnOnce(Text, u64) -> Option<T>) -> Option<T> {
        let Range { start: first, end } = self.section_range(".text")?;
        let start = self.section_range(".plt").map_or(first, |stubs| stubs.start.min(first));
        let bytes = self.bytes(start..end.min(start.saturating_add(LONGEST_FUNCTION)))?;
        let named = self.functions().starts().take_while(|&start| start <= address).last();
        read(Text { start, bytes: &bytes }, named.unwrap_or(0).max(first))
    }

    fn rule_from_code(&self, address: u64) -> Option<Rule> {
        let exits = [self.export("exit")?, self.export("pthread_exit")?];
        self.with_text(address, |text, named| {
            text.rule_at(text.instruction_at(address, named)?, &exits)
        })
    }

    /// musl's functions in assembly, such as `memcpy`, have symbols without a size.
    fn unsized_function_at(&self, address: u64) -> Option<u64> {
        self.with_text(address, |text, named| {
            let is_unsized = self.functions().at(named)?.1.is_empty();
            (is_unsized && address < text.end_of(named)?).then_some(named)
        })
    }

    /// The name of the code at this address.
    fn name_at(&self, address: u64) -> String {
        if self.elf.plt_entry(address).is_some() {
            let symbol = self.stub_slot(address).and_then(|slot| self.slot_name(slot));
            let symbol =
                symbol.filter(|symbol| !symbol.is_empty()).map(|symbol| source_name(&symbol));
            return format!("{}@plt", symbol.as_deref().unwrap_or(self.module.file_name()));
        }
        let function = self.function_at(address).unwrap_or(address);
        let named = [Some(address), Some(function), self.vdso_entry_of(function)];
        match named.into_iter().find_map(|address| self.functions().at(address?)) {
            Some((symbol, _)) => source_name(&symbol),
            None => format!("{}+{function:#x}", self.module.file_name()),
        }
    }

    /// The vDSO exports only jumps to its functions.
    fn vdso_entry_of(&self, function: u64) -> Option<u64> {
        let leads_there = |outline: Rc<Outline>| {
            outline.jumps.iter().any(|jump| jump.target == Target::Direct(function))
        };
        let mut entries = (self.module.path == "[vdso]").then(|| self.functions().starts())?;
        entries.find(|&entry| self.outline_at(entry).is_some_and(leads_there))
    }
}
