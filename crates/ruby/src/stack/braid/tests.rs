use super::*;

/// Stacks written as words, root first. `X` is a tagged `vm_exec` and `x` one without a tag, `E`
/// the interpreter, `J` JIT code, `~` a gap, and `>m` the caller of the C method `m`. Among the
/// control frames, `*` marks an entry, and a name in lower case is a C method.
struct Written<'a> {
    machine: Vec<&'a str>,
    controls: Vec<&'a str>,
}

impl Facts for Written<'_> {
    fn evidence(&self, machine: usize, control: usize) -> Option<Evidence> {
        let called = self.machine[machine].strip_prefix('>')?;
        Some(if called == self.controls[control] { Evidence::ThisCall } else { Evidence::SomeCall })
    }

    fn is_gap(&self, machine: usize) -> bool {
        self.machine[machine] == "~"
    }

    fn is_invoker(&self, _: usize, _: usize) -> bool {
        false
    }

    fn is_called_by_bytecode(&self, _: usize) -> bool {
        true
    }

    fn is_about_to_start(&self, _: usize, _: Range<usize>) -> bool {
        false
    }

    fn enters_jit(&self, control: usize) -> bool {
        self.controls[control] == "Hot"
    }

    fn jit_has_frame_for_each(&self) -> bool {
        self.machine.windows(2).any(|pair| pair == ["J", "J"])
    }
}

fn braided(machine: &str, controls: &str) -> (String, Quality) {
    let has_control_root = !controls.starts_with('…');
    let facts = Written {
        machine: machine.split(' ').collect(),
        controls: controls.trim_start_matches('…').split(' ').collect(),
    };
    let part = |word: &&str| match *word {
        "X" | "x" => Part::Exec { is_tagged: *word == "X" },
        "E" => Part::Core,
        "J" => Part::Jit,
        _ if word.starts_with('>') => Part::CallsC,
        _ => Part::Other,
    };
    let control = |word: &&str| match word.starts_with(char::is_lowercase) {
        true => Control::C,
        false => Control::Ruby { is_entry: word.ends_with('*') },
    };
    let (machine, controls): (Vec<_>, Vec<_>) =
        (facts.machine.iter().map(part).collect(), facts.controls.iter().map(control).collect());
    let mut strands = Vec::new();
    let quality = braid(
        &Stacks {
            machine: &machine,
            controls: &controls,
            has_machine_root: true,
            has_control_root,
            facts: &facts,
        },
        &mut strands,
    );
    let words = strands.into_iter().map(|strand| match strand {
        Strand::Machine { index, .. } => facts.machine[index],
        Strand::Ruby { index, .. } | Strand::C { index, .. } => facts.controls[index],
        Strand::ControlsCut => "…",
        Strand::Unaligned(Mismatch::EntryCount) => "?",
        Strand::Unaligned(Mismatch::FiberSwitch) => "?fiber",
        Strand::Unaligned(Mismatch::NoRoot) => "?root",
        Strand::Unaligned(Mismatch::NoExec) => "?exec",
    });
    (words.collect::<Vec<_>>().join(" "), quality)
}

#[test]
fn ruby_frames_follow_their_engine_and_c_methods_their_caller() {
    assert_eq!(
        braided("main X E >foo rb_foo X J", "A* B foo C*"),
        ("main X E A* B >foo foo rb_foo X J C*".into(), Quality::Exact)
    );
}

#[test]
fn a_segment_is_split_where_jit_code_was_entered() {
    assert_eq!(braided("X E J", "A* Hot B").0, "X E A* J Hot B");
    assert_eq!(braided("X E J J J", "A* B C").0, "X E A* J J B J C");
}

#[test]
fn a_call_or_return_at_the_leaf_shifts_no_outer_frame() {
    assert_eq!(
        braided("X E >foo rb_foo x", "A* foo B*"),
        ("X E A* >foo foo rb_foo x".into(), Quality::Transitional)
    );
    assert_eq!(
        braided("X E >foo rb_foo X E", "A* foo"),
        ("X E A* >foo foo rb_foo X E".into(), Quality::Transitional)
    );
}

#[test]
fn a_method_whose_caller_is_gone_does_not_take_the_next_ones() {
    assert_eq!(
        braided("X E >one f >two g", "A* one raise two").0,
        "X E A* >one one f >two raise two g"
    );
}

#[test]
fn a_method_whose_caller_lies_in_a_gap_comes_before_its_callees() {
    assert_eq!(braided("X E ~ f X E", "A* one B*").0, "X E A* ~ one f X E B*");
    assert_eq!(braided("X E ~ f >two g", "A* one two").0, "X E A* ~ one f >two two g");
}

#[test]
fn a_cut_stack_is_paired_from_the_leaf() {
    assert_eq!(
        braided("X E f X E g X E", "…B C*"),
        ("X E f … X E B g X E C*".into(), Quality::Partial)
    );
}

#[test]
fn stacks_that_do_not_fit_are_not_braided() {
    assert_eq!(braided("X E", "A* B* C*"), ("X E ? A* B* C*".into(), Quality::Partial));
}

#[test]
fn a_gap_in_the_order_has_its_reason() {
    assert_eq!(braided("x E", "A*").0, "x E ?fiber A*");
    assert_eq!(braided("f", "…A").0, "f ?root … A");
    assert_eq!(braided("X E >one f X E", "A* one B C*").0, "X E A* >one one f ?exec B X E C*");
}
