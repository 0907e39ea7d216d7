//! The name that a user knows a method by.

use super::metadata::{Field, Metadata};

const MAX_NESTING: usize = 16;
const MAX_PARAMETERS: usize = 16;

/// `Namespace.Type.Method`.
pub fn of_method(metadata: &Metadata, method: u32) -> Option<String> {
    let (mut types, mut row) = (Vec::new(), metadata.type_of(method)?);
    while types.len() < MAX_NESTING {
        types.push(of_type(metadata, row)?);
        let Some(nesting) = metadata.rows_with(Field::NESTED_TYPE, row).next() else { break };
        row = metadata.number(Field::ENCLOSING_TYPE, nesting)?;
    }
    let namespace = metadata.text(Field::TYPE_NAMESPACE, row)?;
    types.extend((!namespace.is_empty()).then(|| namespace.to_owned()));
    types.reverse();
    Some(join(types, metadata.text(Field::METHOD_NAME, method)?))
}

/// `Box<T>` for ``Box`1``.
fn of_type(metadata: &Metadata, row: u32) -> Option<String> {
    let name = metadata.text(Field::TYPE_NAME, row)?;
    // C# makes a type that is local to a file unique with `<File>Fhash__`.
    let local = generated(name).and_then(|(_, rest)| rest.strip_prefix('F')?.split_once("__"));
    let name = local.map_or(name, |(_, name)| name);
    let generic = name.rsplit_once('`').and_then(|(base, count)| Some((base, count.parse().ok()?)));
    let Some((base, own)) = generic else { return Some(name.to_owned()) };
    // A nested type repeats the parameters of those around it before its own.
    let rows = metadata.rows_with(Field::PARAMETER_OWNER, row << 1).rev().take(own);
    let names =
        rows.rev().take(MAX_PARAMETERS).map(|row| metadata.text(Field::PARAMETER_NAME, row));
    Some(format!("{base}<{}>", names.collect::<Option<Vec<_>>>()?.join(", ")))
}

/// Splits `<origin>rest`, which is how C# names what it makes from the method `origin`.
fn generated(name: &str) -> Option<(&str, &str)> {
    let (inside, mut depth) = (name.strip_prefix('<')?, 1);
    let (end, _) = inside.char_indices().find(|&(_, character)| {
        depth += i32::from(character == '<') - i32::from(character == '>');
        depth == 0
    })?;
    (end > 0).then(|| (&inside[..end], &inside[end + 1..]))
}

fn as_written(method: &str) -> String {
    let Some((origin, rest)) = generated(method) else { return method.to_owned() };
    let origin = as_written(origin).replace('-', ".");
    match rest.strip_prefix("g__").and_then(|local| local.split('|').next()) {
        Some(local) => format!("{origin}.{local}"),
        None if rest.starts_with("b__") => format!("{origin} (lambda)"),
        None => origin,
    }
}

fn join(mut types: Vec<String>, method: &str) -> String {
    let is_state_machine =
        |name: &mut String| generated(name).is_some_and(|(_, rest)| rest.starts_with('d'));
    let written = match types.pop_if(is_state_machine) {
        Some(machine) if method == "MoveNext" => as_written(&machine),
        Some(machine) => {
            let member = method.rsplit(['.', '_']).next().unwrap_or(method);
            format!("{} ({member})", as_written(&machine))
        }
        None => as_written(method),
    };
    // The classes that hold lambdas and what they capture.
    types.retain(|name| written == method || !name.starts_with("<>c"));
    types.push(written);
    types.join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_methods_are_named_after_their_origin() {
        for (types, method, expected) in [
            (&["App", "Job"][..], ".ctor", "App.Job..ctor"),
            (&["Job", "<>c"], "<Run>b__0_1", "Job.Run (lambda)"),
            (&["Job", "<>c"], ".cctor", "Job.<>c..cctor"),
            (&["Job"], "<Run>g__Step|2_0", "Job.Run.Step"),
            (&["Job", "<Run>d__4<T>"], "MoveNext", "Job.Run"),
            (&["Job", "<Run>d__4"], "System.IDisposable.Dispose", "Job.Run (Dispose)"),
            (&["Job", "<>c__DisplayClass1_0", "<<Run>b__0>d"], "MoveNext", "Job.Run (lambda)"),
            (&["Program", "<<Main>$>d__0"], "MoveNext", "Program.Main"),
            (&["Job", "<IList<T>-Walk>d__1"], "MoveNext", "Job.IList<T>.Walk"),
        ] {
            assert_eq!(join(types.iter().map(|&name| name.into()).collect(), method), expected);
        }
    }
}
