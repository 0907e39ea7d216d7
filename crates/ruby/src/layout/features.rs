//! What can be switched off, when the fields that it reads are not where a layout says.

/// Something that we read of a Ruby.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Feature {
    /// Without these, nothing is read.
    Stacks,
    ThreadStates,
    Fibers,
    Values,
    TailCalls,
    Collector,
    Heap,
}

impl Feature {
    pub const ALL: [Self; 7] = [
        Self::Stacks,
        Self::ThreadStates,
        Self::Fibers,
        Self::Values,
        Self::TailCalls,
        Self::Collector,
        Self::Heap,
    ];

    /// What a user misses without it.
    pub fn words(self) -> &'static str {
        match self {
            Self::Stacks => "its stacks",
            Self::ThreadStates => "its threads' names, their GVL states and whom they wait for",
            Self::Fibers => "its suspended fibers",
            Self::Values => "its endpoints and variables",
            Self::TailCalls => "the methods that have left by a tail call",
            Self::Collector => "its collections",
            Self::Heap => "its heap",
        }
    }

    fn needs(self) -> &'static [Self] {
        match self {
            // A Mutex may name its owner by a fiber.
            Self::ThreadStates => &[Self::Fibers],
            Self::Heap => &[Self::ThreadStates, Self::Values, Self::Collector],
            _ => &[],
        }
    }
}

/// The field, in CRuby's words, that is not as we expect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fault(pub &'static str);

/// The first fault that was found of each feature.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Faults([Option<Fault>; Feature::ALL.len()]);

impl Faults {
    pub const NONE: Self = Self([None; _]);

    pub fn add(&mut self, feature: Feature, fault: Fault) {
        self.0[feature as usize].get_or_insert(fault);
    }

    /// Why a feature is switched off: by a fault of its own, or of one that it needs.
    pub fn of(&self, feature: Feature) -> Option<Fault> {
        self.0[feature as usize]
            .or_else(|| feature.needs().iter().find_map(|&other| self.of(other)))
    }

    pub fn switched_off(self) -> impl Iterator<Item = (Feature, Fault)> {
        Feature::ALL.into_iter().filter_map(move |feature| Some((feature, self.of(feature)?)))
    }
}
