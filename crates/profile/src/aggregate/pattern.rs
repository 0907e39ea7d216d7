//! The patterns that choose threads, endpoints and functions.

use wildmatch::WildMatch;

/// A pattern stands for whole names if it matches any, and otherwise for a part of a name. So
/// `Orders#show` leaves out `Admin::Orders#show`, and `Orders` finds both. `*` matches anything.
pub struct Patterns(Vec<WildMatch>);

impl Patterns {
    /// `names` are all that there are to choose from.
    pub fn among<'a>(patterns: &[String], names: impl Iterator<Item = &'a str> + Clone) -> Self {
        let resolve = |pattern: &String| {
            let whole = WildMatch::new(pattern);
            let has_match = names.clone().any(|name| whole.matches(name));
            if has_match { whole } else { WildMatch::new(&format!("*{pattern}*")) }
        };
        Self(patterns.iter().map(resolve).collect())
    }

    /// With no patterns, everything is chosen.
    pub fn choose(&self, name: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|pattern| pattern.matches(name))
    }
}

#[cfg(test)]
mod tests {
    use super::Patterns;

    #[test]
    fn a_whole_name_goes_before_a_part() {
        let names = ["Orders#show", "Admin::Orders#show", "Posts#index"];
        let chosen = |patterns: &[&str]| {
            let patterns: Vec<String> = patterns.iter().map(|&text| text.into()).collect();
            let patterns = Patterns::among(&patterns, names.into_iter());
            names.map(|name| patterns.choose(name))
        };
        assert_eq!(chosen(&["Orders#show"]), [true, false, false]);
        assert_eq!(chosen(&["Orders"]), [true, true, false]);
        assert_eq!(chosen(&["Admin*", "index"]), [false, true, true]);
    }
}
