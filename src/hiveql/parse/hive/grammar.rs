//! Extends sqlparser's generic grammar with Spark's literals, operators and precedence.

use std::any::TypeId;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, UnaryOperator, Value};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use itertools::Itertools;

use super::calls::parse_special_call;
use super::interval::parse_interval;
use crate::hiveql::parse::literal::unescape;

/// The grammar of the `hive` dialect. Its tokens must have passed through `normalize_tokens`.
#[derive(Debug)]
pub struct HiveGrammar;

/// Between that of `+` and that of `&`.
const SHIFT_PRECEDENCE: u8 = 25;

macro_rules! enable_features {
    ($($feature:ident)*) => {
        $(fn $feature(&self) -> bool {
            true
        })*
    };
}

impl Dialect for HiveGrammar {
    /// The parser enables some syntax by this id instead of by a feature.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`'
    }

    fn is_identifier_start(&self, c: char) -> bool {
        GenericDialect.is_identifier_start(c)
    }

    fn is_identifier_part(&self, c: char) -> bool {
        GenericDialect.is_identifier_part(c)
    }

    // The features of `GenericDialect`, then lambdas and backslash escapes.
    enable_features! {
        supports_unicode_string_literal supports_partition_by_after_order_by
        supports_array_join_syntax supports_group_by_expr supports_group_by_with_modifier
        supports_left_associative_joins_without_parens supports_connect_by
        supports_match_recognize supports_pipe_operator supports_start_transaction_modifier
        supports_window_function_null_treatment_arg supports_dictionary_syntax
        supports_window_clause_named_window_reference supports_parenthesized_set_variables
        supports_select_wildcard_except support_map_literal_syntax allow_extract_custom
        allow_extract_single_quotes supports_extract_comma_syntax
        supports_create_view_comment_syntax supports_parens_around_table_factor
        supports_values_as_table_factor supports_create_index_with_clause
        supports_explain_with_utility_options supports_limit_comma supports_update_order_by
        supports_from_first_select supports_projection_trailing_commas
        supports_asc_desc_in_column_definition supports_try_convert
        supports_bitwise_shift_operators supports_comment_on supports_load_extension
        supports_named_fn_args_with_assignment_operator supports_struct_literal
        supports_empty_projections supports_nested_comments supports_multiline_comment_hints
        supports_user_host_grantee supports_string_escape_constant
        supports_array_typedef_with_brackets supports_match_against supports_set_names
        supports_comma_separated_set_assignments supports_filter_during_aggregation
        supports_select_wildcard_exclude supports_data_type_signed_suffix
        supports_interval_options supports_quote_delimited_string supports_select_wildcard_replace
        supports_select_wildcard_ilike supports_select_wildcard_rename supports_optimize_table
        supports_install supports_detach supports_prewhere supports_with_fill supports_limit_by
        supports_interpolate supports_settings supports_select_format
        supports_comment_optimizer_hint supports_constraint_keyword_without_name
        supports_key_column_option supports_comma_separated_trim supports_cte_without_as
        supports_select_item_multi_column_alias supports_xml_expressions supports_lambda_functions
        supports_string_literal_backslash_escape
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match parser.peek_token_ref().token {
            Token::StringConcat => Some(Ok(self.prec_value(Precedence::PlusMinus))),
            Token::ShiftLeft | Token::ShiftRight => Some(Ok(SHIFT_PRECEDENCE)),
            _ => None,
        }
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        match &parser.peek_token_ref().token {
            Token::SingleQuotedString(_) | Token::DoubleQuotedString(_) => {
                Some(Ok(parse_strings(parser)))
            }
            Token::Tilde => {
                parser.advance_token();
                let operand = parser.parse_subexpr(self.prec_value(Precedence::MulDivModOp));
                Some(operand.map(|operand| Expr::UnaryOp {
                    op: UnaryOperator::BitwiseNot,
                    expr: operand.into(),
                }))
            }
            Token::Word(word) if word.keyword == Keyword::INTERVAL => {
                parse_interval(parser).transpose()
            }
            Token::Word(_) => parse_special_call(parser).transpose(),
            _ => None,
        }
    }

    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        if parser.parse_keyword(Keyword::DIV) {
            return Some(
                parser
                    .parse_subexpr(precedence)
                    .map(|right| Expr::BinaryOp {
                        left: left.clone().into(),
                        op: BinaryOperator::MyIntegerDivide,
                        right: right.into(),
                    }),
            );
        }
        parse_quantified_like(parser, left).transpose()
    }
}

/// Parses adjacent string literals as one. A single one keeps its quote style.
fn parse_strings(parser: &mut Parser) -> Expr {
    let (first, mut text, mut count) = (parser.peek_token(), String::new(), 0);
    while let Token::SingleQuotedString(part) | Token::DoubleQuotedString(part) =
        &parser.peek_token_ref().token
    {
        text.push_str(&unescape(part));
        count += 1;
        parser.advance_token();
    }
    let value = match first.token {
        Token::DoubleQuotedString(_) if count == 1 => Value::DoubleQuotedString(text),
        _ => Value::SingleQuotedString(text),
    };
    Expr::Value(value.with_span(first.span))
}

/// Parses `[NOT] LIKE ANY | SOME | ALL (patterns)` as a disjunction or a conjunction.
fn parse_quantified_like(parser: &mut Parser, left: &Expr) -> Result<Option<Expr>, ParserError> {
    let get_keyword = |offset| match &parser.peek_nth_token_ref(offset).token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    };
    let negated = get_keyword(0) == Keyword::NOT;
    let offset = usize::from(negated);
    let (keyword, op) = match (get_keyword(offset), get_keyword(offset + 1)) {
        (keyword @ (Keyword::LIKE | Keyword::ILIKE), Keyword::ANY | Keyword::SOME) => {
            (keyword, BinaryOperator::Or)
        }
        (keyword @ (Keyword::LIKE | Keyword::ILIKE), Keyword::ALL) => {
            (keyword, BinaryOperator::And)
        }
        _ => return Ok(None),
    };
    (0..offset + 2).for_each(|_| parser.advance_token());
    parser.expect_token(&Token::LParen)?;
    let patterns = parser.parse_comma_separated(Parser::parse_expr)?;
    parser.expect_token(&Token::RParen)?;
    let tests = patterns.into_iter().map(|pattern| {
        let (expr, pattern) = (Box::new(left.clone()), Box::new(pattern));
        let (any, escape_char) = (false, None);
        match keyword {
            Keyword::LIKE => Expr::Like {
                negated,
                any,
                expr,
                pattern,
                escape_char,
            },
            _ => Expr::ILike {
                negated,
                any,
                expr,
                pattern,
                escape_char,
            },
        }
    });
    // A balanced tree keeps a long list within the limit on the depth of expressions.
    let combined = tests.tree_reduce(|left, right| Expr::BinaryOp {
        left: left.into(),
        op: op.clone(),
        right: right.into(),
    });
    Ok(combined.map(|combined| Expr::Nested(combined.into())))
}
