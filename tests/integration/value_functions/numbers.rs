use crate::support::{assert_fails, create_session, query_rows};

#[tokio::test]
async fn doubles_are_rounded_as_their_decimal_text() {
    // Each value is the double nearest to a number of thousandths, so integers give the results.
    let query = "SELECT round(value / 1000, 2), bround(value / 1000, 2), round(value / 1e23, 22)
        FROM range(-3000, 3000) ORDER BY value";
    let rows = query_rows(&create_session(), query).await;
    assert_eq!(rows.len(), 6000);
    for (row, value) in rows.iter().zip(-3000_i32..) {
        let actual: Vec<f64> = row.split('|').map(|text| text.parse().unwrap()).collect();
        let tenths = f64::from(value) / 10.0;
        assert_eq!(
            actual[..2],
            [tenths.round() / 100.0, tenths.round_ties_even() / 100.0],
            "{value}"
        );
        if value % 5 != 0 {
            assert_eq!(
                actual[2],
                format!("{}e-22", tenths.round()).parse::<f64>().unwrap(),
                "{value}"
            );
        }
    }
}

#[tokio::test]
async fn edge_values_give_sparks_results() {
    let ctx = create_session();
    for (expression, expected) in [
        (
            "round(9.99, 1), round(99.5, -1), bround(2.5), round(127Y, -1)",
            "10.0|100|2|-126",
        ),
        (
            "floor(-9.99), ceil(9.99, -3), floor(1.55D, 1), floor(1e30)",
            "-10|1000|1.5|9223372036854775807",
        ),
        (
            "arrow_typeof(round(9.99, 5)), arrow_typeof(floor(15, -1))",
            "Decimal128(4, 2)|Decimal128(11, 0)",
        ),
        (
            "log(2, 8), ln(0), round(log(100), 4), sqrt(-1) > 1, sign('-3')",
            "3.0|NULL|4.6052|true|-1.0",
        ),
        (
            "pmod(-7, 3), pmod(-7, -3), pmod(7, 0), pmod(-10.5, 3.25)",
            "2|-1|NULL|2.50",
        ),
        (
            "conv('-10', 16, -10), conv('-1', 10, 16), conv('1', 1, 10)",
            "-16|FFFFFFFFFFFFFFFF|NULL",
        ),
        (
            "rand(1), round(randn(1), 6), rand() < 1",
            "0.6363787615254752|1.684561|true",
        ),
        (
            "nvl(1, 'a'), nullif('01', 1), greatest(1, 2.5, NULL), isnan(NULL)",
            "1|NULL|2.5|false",
        ),
    ] {
        assert_eq!(
            query_rows(&ctx, &format!("SELECT {expression}")).await,
            [expected],
            "{expression}"
        );
    }
}

#[tokio::test]
async fn conditionals_evaluate_only_the_chosen_argument() {
    let ctx = create_session();
    let create_query = |limit: u32| {
        format!(
            "SELECT sum(if(value < {limit}, value, raise_error(concat('too large: ', value)))),
                sum(coalesce(value, assert_true(false))), sum(nvl2(value, 1, raise_error('NULL')))
            FROM range(4)"
        )
    };
    assert_eq!(query_rows(&ctx, &create_query(4)).await, ["6|6|4"]);
    assert_fails(&ctx, &create_query(3), "too large: 3").await;
}
