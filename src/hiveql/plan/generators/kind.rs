//! Recognizes the calls of generators.

use datafusion::sql::sqlparser::ast::{Expr, Join, JoinConstraint, JoinOperator, TableFactor};

use crate::hiveql::syntax::get_call_name;

#[derive(Clone, Copy, PartialEq)]
pub enum GeneratorKind {
    Explode,
    PosExplode,
    Inline,
    Stack,
    JsonTuple,
    ParseUrlTuple,
}

pub struct Generator {
    pub name: String,
    pub kind: GeneratorKind,
    /// Whether a NULL or empty collection yields one row of NULLs.
    pub is_outer: bool,
}

impl Generator {
    pub fn from_name(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        let kind = match name.as_str() {
            "explode" | "explode_outer" => GeneratorKind::Explode,
            "posexplode" | "posexplode_outer" => GeneratorKind::PosExplode,
            "inline" | "inline_outer" => GeneratorKind::Inline,
            "stack" => GeneratorKind::Stack,
            "json_tuple" => GeneratorKind::JsonTuple,
            "parse_url_tuple" => GeneratorKind::ParseUrlTuple,
            _ => return None,
        };
        Some(Self {
            is_outer: name.ends_with("_outer"),
            name,
            kind,
        })
    }

    pub fn from_call(call: &Expr) -> Option<Self> {
        Self::from_name(&get_call_name(call)?)
    }
}

pub fn is_generator_join(join: &Join) -> bool {
    matches!(
        (&join.relation, &join.join_operator),
        (
            TableFactor::TableFunction { .. },
            JoinOperator::Join(JoinConstraint::None)
        )
    )
}
