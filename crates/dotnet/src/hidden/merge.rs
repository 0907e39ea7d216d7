//! One chain of frames from several that all fit.

use stackbraid_profile::{Certainty, Frame, Kind, Recovered};

/// An ambiguous frame names at most this many candidates.
const MAX_CANDIDATES: usize = 3;

/// The frames that all the chains begin and end with. What lies between is marked ambiguous.
pub fn merge(chains: Vec<Vec<Frame>>) -> Vec<Frame> {
    let mut rests: Vec<&[Frame]> = chains.iter().map(Vec::as_slice).collect();
    let (mut frames, mut end) = (Vec::new(), Vec::new());
    while let Some(frame) = shared(rests.iter().map(|rest| rest.first())) {
        frames.push(frame);
        rests.iter_mut().for_each(|rest| *rest = &rest[1..]);
    }
    while let Some(frame) = shared(rests.iter().map(|rest| rest.last())) {
        end.push(frame);
        rests.iter_mut().for_each(|rest| *rest = &rest[..rest.len() - 1]);
    }
    rests.retain(|rest| !rest.is_empty());
    let mut names: Vec<&str> = rests.iter().map(|rest| &*rest[0].name).collect();
    names.sort_unstable();
    names.dedup();
    if names.len() > MAX_CANDIDATES {
        names.splice(MAX_CANDIDATES.., ["another"]);
    }
    if let Some(first) = rests.first().map(|rest| &rest[0]) {
        let how = first.recovered.map_or(Recovered::Inlined, |(how, _)| how);
        let frame = match names[..] {
            [_] => first.clone(),
            _ => Frame::new(Kind::Dotnet, names.join(" or ")),
        };
        frames.push(Frame { recovered: Some((how, Certainty::Ambiguous)), ..frame });
    }
    frames.extend(end.into_iter().rev());
    frames
}

fn shared<'a>(mut frames: impl Iterator<Item = Option<&'a Frame>>) -> Option<Frame> {
    let first = frames.next()??.clone();
    frames.try_fold(first, |mut shared, other| {
        let other = other.filter(|other| other.name == shared.name)?;
        shared.line_approximate |= other.line != shared.line;
        if let (Some((_, certainty)), Some((_, other))) = (&mut shared.recovered, other.recovered)
            && (other == Certainty::Ambiguous || *certainty == Certainty::Recorded)
        {
            *certainty = other;
        }
        Some(shared)
    })
}
