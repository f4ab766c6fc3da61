//! The columns in scope for a `FROM` clause, and identifier matching.

use datafusion::sql::sqlparser::ast::{Expr, Ident, ObjectName, ObjectNamePart};
use itertools::Itertools;

/// The start of the alias of a generator that was moved from the select list to `FROM`.
pub const SELECT_GENERATOR_PREFIX: &str = "__generator_";

/// Returns the name that DataFusion looks up for `ident`.
pub fn get_planned_name(ident: &Ident, normalize_idents: bool) -> String {
    match ident.quote_style {
        None if normalize_idents => ident.value.to_ascii_lowercase(),
        _ => ident.value.clone(),
    }
}

/// Returns the element of `names` that `ident` refers to: an exact match, or else the unique
/// case-insensitive match. A double-quoted identifier matches only exactly.
pub fn find_matching_name<'a, S: AsRef<str> + ?Sized + 'a>(
    ident: &Ident,
    names: impl IntoIterator<Item = &'a S, IntoIter: Clone>,
    normalize_idents: bool,
) -> Option<&'a str> {
    let (names, planned_name) = (
        names.into_iter().map(AsRef::as_ref),
        get_planned_name(ident, normalize_idents),
    );
    let exact_match = names.clone().find(|name| *name == planned_name);
    if exact_match.is_some() || !matches!(ident.quote_style, None | Some('`')) {
        return exact_match;
    }
    let lowercase = ident.value.to_lowercase();
    let case_insensitive_matches = names
        .filter(|name| name.to_lowercase() == lowercase)
        .unique()
        .collect_vec();
    match case_insensitive_matches[..] {
        [unique_match] => Some(unique_match),
        _ => case_insensitive_matches
            .into_iter()
            .find(|name| *name == ident.value),
    }
}

/// Rewrites `ident` so that DataFusion looks up `resolved_name`.
pub fn set_resolved_name(ident: &mut Ident, resolved_name: &str, normalize_idents: bool) {
    if get_planned_name(ident, normalize_idents) != resolved_name {
        (ident.value, ident.quote_style) = (resolved_name.to_owned(), Some('"'));
    }
}

pub fn quote_ident(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

pub fn get_idents_mut(name: &mut ObjectName) -> Vec<&mut Ident> {
    let parts = name.0.iter_mut().map(|part| match part {
        ObjectNamePart::Identifier(ident) => Some(ident),
        ObjectNamePart::Function(_) => None,
    });
    parts.flatten().collect()
}

/// A table, subquery or function in `FROM`.
#[derive(Clone, Debug)]
pub struct Relation {
    /// The alias, or the parts of the table name. Empty for a subquery without an alias.
    pub qualifier: Vec<String>,
    /// The columns that have a name in the statement or the catalog.
    pub columns: Vec<String>,
    /// False if the columns are unknown before planning, as for a table function.
    pub is_complete: bool,
    /// The keys of `USING` joins, which are accessible only by qualified name.
    pub hidden_columns: Vec<String>,
}

impl Relation {
    pub fn get_column_expr(&self, column: &str) -> Expr {
        let parts = self.qualifier.iter().map(|part| quote_ident(part));
        Expr::CompoundIdentifier(parts.chain([quote_ident(column)]).collect())
    }
}

/// The key of a `USING` join: one column that replaces a column from each side.
#[derive(Clone, Debug)]
pub struct MergedKey {
    pub name: String,
    pub expr: Box<Expr>,
}

/// An element of the expansion of `*`.
#[derive(Clone, Debug)]
pub enum ScopeMember {
    Relation(Relation),
    Key(MergedKey),
}

impl ScopeMember {
    /// Whether this is a generator of the select list, whose columns are not part of `*`.
    pub fn is_select_generator(&self) -> bool {
        matches!(self, Self::Relation(relation) if relation.qualifier.iter().any(|name| name.starts_with(SELECT_GENERATOR_PREFIX)))
    }
    /// Returns the columns that are accessible by unqualified name.
    pub fn get_visible_columns(&self) -> impl Iterator<Item = &String> + Clone {
        let (columns, hidden_columns) = match self {
            Self::Relation(relation) => (&relation.columns[..], &relation.hidden_columns[..]),
            Self::Key(key) => (std::slice::from_ref(&key.name), &[][..]),
        };
        columns
            .iter()
            .filter(|column| !hidden_columns.contains(column))
    }
}

/// The members of a `FROM` clause or a join, in `*` expansion order.
#[derive(Clone, Debug, Default)]
pub struct Scope(pub Vec<ScopeMember>);

impl Scope {
    pub fn get_relations(&self) -> impl Iterator<Item = &Relation> + Clone {
        self.0.iter().filter_map(|member| match member {
            ScopeMember::Relation(relation) => Some(relation),
            ScopeMember::Key(_) => None,
        })
    }

    pub fn get_visible_columns(&self) -> impl Iterator<Item = &String> + Clone {
        self.0.iter().flat_map(ScopeMember::get_visible_columns)
    }

    /// Returns the exact name of the column that the unqualified `ident` refers to, and the indices
    /// of the members that contain it. More than one index means that the name is ambiguous.
    pub fn find_column(&self, ident: &Ident, normalize_idents: bool) -> Option<(&str, Vec<usize>)> {
        let name = find_matching_name(ident, self.get_visible_columns(), normalize_idents)?;
        let has_column =
            |member: &ScopeMember| member.get_visible_columns().any(|column| column == name);
        Some((name, self.0.iter().positions(has_column).collect()))
    }

    /// Returns the exact name of the qualifier `ident`, and the relations that have that qualifier.
    pub fn find_relations(
        &self,
        ident: &Ident,
        normalize_idents: bool,
    ) -> Option<(&str, Vec<&Relation>)> {
        let names = self
            .get_relations()
            .filter_map(|relation| relation.qualifier.last());
        let name = find_matching_name(ident, names, normalize_idents)?;
        let is_named =
            |relation: &&Relation| relation.qualifier.last().is_some_and(|last| last == name);
        Some((name, self.get_relations().filter(is_named).collect()))
    }
}
