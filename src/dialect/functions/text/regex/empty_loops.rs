//! Detects loops such as `(a*)*`, whose body captures a group and can match the empty string. Java
//! ends such a loop with an empty iteration that resets the group, and the `regex` crate does not.

/// What is known about a part of a pattern.
#[derive(Clone, Copy)]
struct Term {
    can_be_empty: bool,
    has_capture: bool,
}

const EMPTY_TERM: Term = Term {
    can_be_empty: true,
    has_capture: false,
};

#[derive(Clone, Copy)]
struct Group {
    /// The group's finished alternatives.
    alternatives: Term,
    /// Whether the current alternative can be empty before `last`.
    prefix_can_be_empty: bool,
    /// The term to which a quantifier applies.
    last: Term,
}

impl Group {
    fn new(alternatives: Term) -> Self {
        Self {
            alternatives,
            prefix_can_be_empty: true,
            last: EMPTY_TERM,
        }
    }

    fn finish_alternative(self) -> Term {
        let can_be_empty = self.prefix_can_be_empty && self.last.can_be_empty;
        Term {
            can_be_empty: self.alternatives.can_be_empty || can_be_empty,
            ..self.alternatives
        }
    }
}

/// Follows the structure of a pattern as it is read.
pub struct EmptyLoopDetector {
    current: Group,
    outer: Vec<Group>,
    pub is_found: bool,
}

impl Default for EmptyLoopDetector {
    fn default() -> Self {
        Self {
            current: Group::new(EMPTY_TERM),
            outer: Vec::new(),
            is_found: false,
        }
    }
}

impl EmptyLoopDetector {
    fn add_term(&mut self, term: Term) {
        self.current.prefix_can_be_empty &= self.current.last.can_be_empty;
        self.current.alternatives.has_capture |= term.has_capture;
        self.current.last = term;
    }

    pub fn add_atom(&mut self, can_be_empty: bool) {
        self.add_term(Term {
            can_be_empty,
            ..EMPTY_TERM
        });
    }

    pub fn add_quantifier(&mut self, is_optional: bool, is_loop: bool) {
        let last = &mut self.current.last;
        self.is_found |= is_loop && last.can_be_empty && last.has_capture;
        last.can_be_empty |= is_optional;
    }

    pub fn start_alternative(&mut self) {
        self.current = Group::new(self.current.finish_alternative());
    }

    pub fn open_group(&mut self, is_lookaround: bool, is_capturing: bool) {
        self.outer.push(self.current);
        self.current = Group::new(Term {
            can_be_empty: is_lookaround,
            has_capture: is_capturing,
        });
    }

    pub fn close_group(&mut self) {
        let term = self.current.finish_alternative();
        self.current = self.outer.pop().unwrap_or(self.current);
        self.add_term(term);
    }
}
