//! Limits on statement size and nesting.
//!
//! The parser limits its own recursion, but builds `a + b + ...` and `... UNION ...` iteratively,
//! producing trees that overflow the stack when they are cloned or dropped. The limits are
//! therefore checked on tokens, before parsing.
//!
//! The parser also backtracks when `CAST(..)` or a similar special form fails to parse, and
//! reparses it as a function call. Parse time doubles with each nesting level.

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

const MAX_STATEMENT_BYTES: usize = 4 << 20;
const MAX_NESTING_DEPTH: usize = 40;
const MAX_BACKTRACKING_DEPTH: usize = 16;
const MAX_OPERATORS: usize = 500;
const MAX_QUERY_BLOCKS: usize = 500;
const MAX_PLAN_DEPTH: usize = 100;
pub(super) const MAX_JOINED_TABLES: usize = 64;
pub(super) const MAX_SOURCE_DEPTH: usize = 16;

pub(super) fn check_statement_size(byte_count: usize) -> Result<()> {
    if byte_count > MAX_STATEMENT_BYTES {
        let limit = MAX_STATEMENT_BYTES >> 20;
        return plan_err!("statement size exceeds the limit of {limit} MiB");
    }
    Ok(())
}

/// Limits nested joins, aggregations and windows to `MAX_PLAN_DEPTH`. Each polls its input
/// recursively, so stack usage grows with the depth.
pub(super) fn check_plan_depth(plan: &LogicalPlan) -> Result<()> {
    use LogicalPlan::{Aggregate, Join, Window};
    let mut pending = vec![(plan, 0)];
    while let Some((plan, parent_depth)) = pending.pop() {
        let depth = parent_depth + usize::from(matches!(plan, Join(_) | Aggregate(_) | Window(_)));
        if depth > MAX_PLAN_DEPTH {
            return plan_err!(
                "nesting depth of joins, aggregations and windows exceeds the limit of {MAX_PLAN_DEPTH}"
            );
        }
        pending.extend(plan.inputs().into_iter().map(|input| (input, depth)));
    }
    Ok(())
}

/// The kind of token that opened a nesting level.
#[derive(Default, Clone, Copy, PartialEq)]
enum NestingKind {
    #[default]
    Bracket,
    Case,
    /// The `<` of a nested type.
    Angle,
}

/// Upper bounds on the syntax tree depth within one nesting level.
#[derive(Default)]
struct NestingLevel {
    kind: NestingKind,
    /// Number of enclosing levels, including this one, that the parser may reparse when it
    /// backtracks.
    backtracking_depth: usize,

    /// Number of `AND` and `OR` operators in the current list item.
    connective_count: usize,
    /// Maximum depth of the completed `AND` and `OR` operands in the current list item.
    max_term_depth: usize,
    /// Number of operators in the current term.
    operator_count: usize,
    /// Maximum depth of the nested levels in the current term.
    max_nested_depth: usize,
    /// Maximum depth of any list item so far.
    max_depth: usize,
}

#[derive(Default)]
struct NestingTracker {
    enclosing_levels: Vec<NestingLevel>,
    level: NestingLevel,
    query_block_count: usize,
}

pub(super) fn check_nesting(tokens: &[TokenWithSpan]) -> Result<()> {
    let mut tracker = NestingTracker::default();
    let mut previous = &Token::EOF;
    for TokenWithSpan { token, .. } in tokens {
        tracker.process_token(previous, token);
        previous = token;
        if tracker.enclosing_levels.len() > MAX_NESTING_DEPTH {
            return plan_err!("statement nesting depth exceeds the limit of {MAX_NESTING_DEPTH}");
        }
        if tracker.level.backtracking_depth > MAX_BACKTRACKING_DEPTH {
            return plan_err!(
                "nesting depth of CAST, TRIM, SUBSTRING and similar forms exceeds the limit of {MAX_BACKTRACKING_DEPTH}"
            );
        }
        if tracker.level.max_depth > MAX_OPERATORS {
            return plan_err!("expression exceeds the limit of {MAX_OPERATORS} operators");
        }
        if tracker.query_block_count >= MAX_QUERY_BLOCKS {
            return plan_err!("statement exceeds the limit of {MAX_QUERY_BLOCKS} queries");
        }
    }
    Ok(())
}

impl NestingTracker {
    fn process_token(&mut self, previous: &Token, token: &Token) {
        use Keyword::*;
        let get_keyword = |token: &Token| match token {
            Token::Word(word) => word.keyword,
            _ => NoKeyword,
        };
        let current_kind = self.level.kind;
        match (token, get_keyword(token)) {
            (Token::LParen, _) if get_keyword(previous) == AS => {
                // Each CTE can reference the previous one, which deepens the plan.
                self.query_block_count += 1;
                self.open_level(NestingKind::Bracket);
            }
            (Token::LParen | Token::LBrace, _) | (_, EXPLAIN) => {
                self.open_level(NestingKind::Bracket)
            }
            (Token::LBracket, _) => {
                self.level.operator_count += 1;
                self.open_level(NestingKind::Bracket);
            }
            (_, INTERVAL) if get_keyword(previous) == INTERVAL => {
                self.open_level(NestingKind::Bracket)
            }
            (_, CASE) => self.open_level(NestingKind::Case),
            (Token::Lt, _) if matches!(get_keyword(previous), ARRAY | MAP | STRUCT) => {
                self.open_level(NestingKind::Angle);
            }
            (Token::RParen | Token::RBracket | Token::RBrace, _) => {
                while self.close_level() != NestingKind::Bracket {}
            }
            (_, END) if current_kind == NestingKind::Case => _ = self.close_level(),
            (Token::Gt, _) if current_kind == NestingKind::Angle => _ = self.close_level(),
            (Token::ShiftRight, _) if current_kind == NestingKind::Angle => {
                self.close_level();
                self.process_token(previous, &Token::Gt);
            }
            (Token::Comma, _) => self.start_list_item(),
            (_, WHEN | THEN) if current_kind == NestingKind::Case => self.start_list_item(),
            (Token::VerticalBarRightAngleBracket, _)
            | (_, UNION | EXCEPT | INTERSECT | MINUS | PIVOT | UNPIVOT) => {
                self.query_block_count += 1;
                self.start_list_item();
            }
            (_, AND | OR) => {
                let level = &mut self.level;
                level.max_term_depth = level
                    .max_term_depth
                    .max(level.operator_count + level.max_nested_depth);
                (
                    level.connective_count,
                    level.operator_count,
                    level.max_nested_depth,
                ) = (level.connective_count + 1, 0, 0);
            }
            (_, XOR | NOT | NOTNULL | IS | IN | BETWEEN | LIKE | ILIKE | RLIKE)
            | (_, REGEXP | SIMILAR | MEMBER | OVERLAPS | AT | COLLATE | OPERATOR | INTERVAL) => {
                self.level.operator_count += 1;
            }
            (Token::Word(_) | Token::Number(..) | Token::SingleQuotedString(_), _) => {}
            (Token::Whitespace(_) | Token::Period, _) => {}
            _ => self.level.operator_count += 1,
        }
        let level = &mut self.level;
        if matches!(token, Token::LParen | Token::LBracket) {
            level.backtracking_depth += match get_keyword(previous) {
                POSITION => 2,
                ARRAY | CASE | CAST | CEIL | CONVERT | EXTRACT | FLOOR | MAP | NOT | OVERLAY => 1,
                SAFE_CAST | SUBSTR | SUBSTRING | TRIM | TRY_CAST | TRY_CONVERT => 1,
                _ => 0,
            };
        }
        let term_depth = level
            .max_term_depth
            .max(level.operator_count + level.max_nested_depth);
        level.max_depth = level.max_depth.max(level.connective_count + term_depth);
    }

    fn open_level(&mut self, kind: NestingKind) {
        let level = NestingLevel {
            kind,
            backtracking_depth: self.level.backtracking_depth,
            ..NestingLevel::default()
        };
        self.enclosing_levels
            .push(std::mem::replace(&mut self.level, level));
    }

    fn close_level(&mut self) -> NestingKind {
        let parent_level = self.enclosing_levels.pop().unwrap_or_default();
        let closed_level = std::mem::replace(&mut self.level, parent_level);
        self.level.max_nested_depth = self.level.max_nested_depth.max(closed_level.max_depth);
        closed_level.kind
    }

    fn start_list_item(&mut self) {
        let level = &mut self.level;
        (level.connective_count, level.max_term_depth) = (0, 0);
        (level.operator_count, level.max_nested_depth) = (0, 0);
    }
}
