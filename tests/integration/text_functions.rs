//! The hive dialect's functions on strings, JSON and collections. The expected values are Spark's.
//! `scripts/spark_comparison` has many more cases.

use crate::support::{assert_fails, create_session, query_rows};

const INPUTS: [&str; 4] = ["'a,b,,c'", "'Grüße'", "''", "CAST(NULL AS STRING)"];

/// Checks each expression of `s` with each of [`INPUTS`], in a column and as a constant.
async fn check_expressions(cases: &[(&str, [&str; 4])]) {
    let ctx = create_session();
    let rows: Vec<_> = (INPUTS.iter().enumerate())
        .map(|(index, input)| format!("({index}, {input})"))
        .collect();
    for (expression, expected) in cases {
        let select = format!("SELECT CAST({expression} AS STRING)");
        let query = format!(
            "{select} FROM (VALUES {}) AS t(i, s) ORDER BY i",
            rows.join(", ")
        );
        assert_eq!(query_rows(&ctx, &query).await, expected, "{query}");
        for (input, expected) in INPUTS.iter().zip(expected) {
            let query = format!("{select} FROM (SELECT {input} AS s) t");
            assert_eq!(query_rows(&ctx, &query).await, [*expected], "{query}");
        }
    }
}

#[tokio::test]
async fn functions_on_strings_match_spark() {
    #[rustfmt::skip]
    let cases = [
        ("substr(s, -3, 2)", [",,", "üß", "", "NULL"]),
        ("substr(s, 0, 3)", ["a,b", "Grü", "", "NULL"]),
        ("left(s, 2) || right(s, 2)", ["a,,c", "Grße", "", "NULL"]),
        ("overlay(s PLACING '_' FROM 2 FOR 3)", ["a_,c", "G_e", "_", "NULL"]),
        ("trim(LEADING 'aG' FROM s)", [",b,,c", "rüße", "", "NULL"]),
        ("length(s) * 100 + octet_length(s)", ["606", "507", "0", "NULL"]),
        ("initcap(upper(s))", ["A,b,,c", "Grüsse", "", "NULL"]),
        ("lpad(s, 8, 'é*')", ["é*a,b,,c", "é*éGrüße", "é*é*é*é*", "NULL"]),
        ("concat(s, 1)", ["a,b,,c1", "Grüße1", "1", "NULL"]),
        ("concat_ws('-', s, array('x', NULL))", ["a,b,,c-x", "Grüße-x", "-x", "x"]),
        ("locate('b', s, 3) * 100 + instr(s, 'e')", ["300", "5", "0", "NULL"]),
        ("substring_index(s, ',', -2)", [",c", "Grüße", "", "NULL"]),
        ("split_part(s, ',', 2)", ["b", "", "", "NULL"]),
        ("translate(s, 'aüa,', '12')", ["1bc", "Gr2ße", "", "NULL"]),
        ("replace(s, ',')", ["abc", "Grüße", "", "NULL"]),
        ("mask(s)", ["x,x,,x", "Xxxxx", "", "NULL"]),
        ("decode(s, '', 'empty', NULL, 'null', 'other')", ["other", "other", "empty", "null"]),
    ];
    check_expressions(&cases).await;
}

#[tokio::test]
async fn functions_on_regular_expressions_match_spark() {
    #[rustfmt::skip]
    let cases = [
        (r"s RLIKE '^\\w+$'", ["false", "false", "false", "NULL"]),
        (r"regexp_replace(s, '(?<first>\\w),', concat('$', '{first}$1\\$'))",
         ["aa$bb$,c", "Grüße", "", "NULL"]),
        ("regexp_replace(s, 'b*', '-')", ["-a-,--,-,-c-", "-G-r-ü-ß-e-", "-", "NULL"]),
        ("regexp_replace(s, '.(?=..)', '*')", ["****,c", "***ße", "", "NULL"]),
        (r"regexp_replace(concat(s, '\n'), '.$', '!') = concat(left(s, length(s) - 1), '!\n')",
         ["true", "true", "false", "NULL"]),
        ("regexp_replace(s, '(?i)[A-BÜ]', '')", [",,,c", "Grüße", "", "NULL"]),
        (r"regexp_extract(s, '(\\W)(x)?', 1)", [",", "ü", "", "NULL"]),
        ("regexp_extract_all(s, '[a-z&&[^b]]+', 0)", ["[a, c]", "[r, e]", "[]", "NULL"]),
        ("regexp_count('a,b', s)", ["0", "0", "4", "NULL"]),
        ("split(s, ',')", ["[a, b, , c]", "[Grüße]", "[]", "NULL"]),
        ("split(s, '', 3)", ["[a, ,, b,,c]", "[G, r, üße]", "[]", "NULL"]),
        ("str_to_map(s, ',,', ',')",
         ["{a -> b, c -> null}", "{Grüße -> null}", "{ -> null}", "NULL"]),
    ];
    check_expressions(&cases).await;
}

#[tokio::test]
async fn functions_on_encodings_match_spark() {
    #[rustfmt::skip]
    let cases = [
        ("md5(s)",
         ["e25525e3d41f57be29ab0ecf3365ba14", "49c5f675b49037b6044b803ac9d1a6d7", "d41d8cd98f00b204e9800998ecf8427e", "NULL"]),
        ("crc32(s)", ["1000956953", "4224938097", "0", "NULL"]),
        ("hash(s, 1)", ["339754987", "-1394837246", "990749207", "-559580957"]),
        ("hash(split(s, ','), struct(s, 1.50))",
         ["-102698184", "1754792006", "-1983425284", "-2056712946"]),
        ("base64(s)", ["YSxiLCxj", "R3LDvMOfZQ==", "", "NULL"]),
        ("decode(unbase64(base64(encode(s, 'UTF-16'))), 'UTF-16')",
         ["a,b,,c", "Grüße", "", "NULL"]),
        ("hex(s)", ["612C622C2C63", "4772C3BCC39F65", "", "NULL"]),
        ("url_encode(s)", ["a%2Cb%2C%2Cc", "Gr%C3%BC%C3%9Fe", "", "NULL"]),
        ("parse_url(concat('http://', s, '/x?k=1'), 'HOST')", ["NULL", "NULL", "NULL", "NULL"]),
        ("parse_url(concat('http://a.com/?j=0&k=', s), 'QUERY', 'k')",
         ["a,b,,c", "Grüße", "", "NULL"]),
        ("printf('%-7s|%03d|%.2f', s, length(s), 1.005D)",
         ["a,b,,c |006|1.01", "Grüße  |005|1.01", "       |000|1.01", "null   |null|1.01"]),
        ("format_number(length(s) * 1000.125D, 2)", ["6,000.75", "5,000.62", "0.00", "NULL"]),
        ("format_number(length(s) / 8, '#.0%')", ["75.0%", "62.5%", ".0%", "NULL"]),
    ];
    check_expressions(&cases).await;
}

#[tokio::test]
async fn functions_on_json_match_spark() {
    #[rustfmt::skip]
    let cases = [
        ("to_json(named_struct('s', s, 'a', array(1.50, NULL)))",
         [r#"{"s":"a,b,,c","a":[1.50,null]}"#, r#"{"s":"Grüße","a":[1.50,null]}"#, r#"{"s":"","a":[1.50,null]}"#, r#"{"a":[1.50,null]}"#]),
        ("get_json_object(to_json(named_struct('a', split(s, ','))), '$.a[1]')",
         ["b", "NULL", "NULL", "NULL"]),
        (r"get_json_object(concat('{\'a\':[{\'b\':\'', s, '\'},{\'b\':1.50}]}'), '$.a[*].b')",
         [r#"["a,b,,c",1.5]"#, r#"["Grüße",1.5]"#, r#"["",1.5]"#, "NULL"]),
        ("get_json_object(s, '$')", ["NULL", "NULL", "NULL", "NULL"]),
        (r#"json_object_keys(concat('{"', s, '":1}'))"#, ["[a,b,,c]", "[Grüße]", "[]", "NULL"]),
        (r#"from_json(concat('{"a":"', s, '","b":["x"],"c":[1]}'), 'a STRING, b ARRAY<INT>, c ARRAY<INT>')"#,
         ["{a,b,,c, null, [1]}", "{Grüße, null, [1]}", "{, null, [1]}", "NULL"]),
    ];
    check_expressions(&cases).await;
}

#[tokio::test]
async fn functions_on_collections_match_spark() {
    #[rustfmt::skip]
    let cases = [
        ("size(split(s, ','))", ["4", "1", "1", "-1"]),
        ("sort_array(array(s, 'b', NULL), false)",
         ["[b, a,b,,c, null]", "[b, Grüße, null]", "[b, , null]", "[b, null, null]"]),
        ("array_contains(array('', NULL), s)", ["NULL", "NULL", "true", "NULL"]),
        ("array_union(split(s, ','), array('b', NULL))",
         ["[a, b, , c, null]", "[Grüße, b, null]", "[, b, null]", "NULL"]),
        ("element_at(split(s, ','), -1)", ["c", "Grüße", "", "NULL"]),
        ("slice(split(s, ''), -3, 2)", ["[,, ,]", "[ü, ß]", "[]", "NULL"]),
        ("element_at(map('', 1, 'Grüße', 2), s)", ["NULL", "2", "1", "NULL"]),
        ("map_keys(map_concat(map('k', s), map('l', s)))",
         ["[k, l]", "[k, l]", "[k, l]", "[k, l]"]),
        ("to_json(arrays_zip(split(s, ','), array(1)))",
         [r#"[{"0":"a","1":1},{"0":"b"},{"0":""},{"0":"c"}]"#, r#"[{"0":"Grüße","1":1}]"#, r#"[{"0":"","1":1}]"#, "NULL"]),
        ("sequence(0, length(s), 2)", ["[0, 2, 4, 6]", "[0, 2, 4]", "[0]", "NULL"]),
        ("transform(filter(split(s, ','), x -> x <> ''), (x, i) -> concat(x, i, s))",
         ["[a0a,b,,c, b1a,b,,c, c2a,b,,c]", "[Grüße0Grüße]", "[]", "NULL"]),
        ("aggregate(split(s, ','), 0, (total, x) -> total * 10 + length(x))",
         ["1101", "5", "0", "NULL"]),
        ("typeof(struct(s, array(1)))",
         ["struct<s:string,col2:array<int>>", "struct<s:string,col2:array<int>>", "struct<s:string,col2:array<int>>", "struct<s:string,col2:array<int>>"]),
    ];
    check_expressions(&cases).await;
}

#[tokio::test]
async fn masks_of_a_part_follow_the_examples_of_the_hive_manual() {
    let functions = [
        "mask_first_n",
        "mask_last_n",
        "mask_show_first_n",
        "mask_show_last_n",
    ];
    let calls = functions.map(|function| format!("{function}('1234-5678-8765-4321', 4)"));
    let query = format!(
        "SELECT {}, field('world', 'say', 'hello', 'world')",
        calls.join(", ")
    );
    assert_eq!(
        query_rows(&create_session(), &query).await,
        ["nnnn-5678-8765-4321|1234-5678-8765-nnnn|1234-nnnn-nnnn-nnnn|nnnn-nnnn-nnnn-4321|3"]
    );
}

/// An aggregate emits slices of one array, whose offsets do not start at 0.
#[tokio::test]
async fn sliced_arrays_and_many_patterns_give_every_row_its_own_result() {
    let query = "SET datafusion.execution.batch_size = 7;
        SELECT count(*) FROM (
            SELECT value % 300 AS k, collect_list(value) AS items FROM range(900) GROUP BY 1
        ) t WHERE array_join(sort_array(items), ',') RLIKE concat('^', k, ',', k + 300, ',', k + 600, '$')
            AND array_contains(transform(items, x -> x - k), 600)";
    assert_eq!(query_rows(&create_session(), query).await, ["300"]);
}

#[tokio::test]
async fn unsupported_and_invalid_arguments_are_errors() {
    let ctx = create_session();
    for (expression, message) in [
        (r"'a' RLIKE '\\Ga'", r"\G is not supported"),
        ("'a' RLIKE 'a**'", "nothing to repeat"),
        ("regexp_extract('a', 'a')", "no group 1"),
        ("regexp_replace('a', 'a', '$1')", "no group 1"),
        ("str_to_map('a:1,a:2')", "'a' occurs twice"),
        ("map(NULL, 1)", "key is NULL"),
        ("element_at(array(1), 0)", "must not be 0"),
        ("array_contains(array(1), '1')", "cannot be compared"),
        ("printf('%g', 1D)", "'%g' is not supported"),
        ("format_number(1, '0E0')", "'0E0' is not supported"),
        ("encode('é', 'US-ASCII')", "cannot be encoded"),
        ("from_json('{}', 'a INTERVAL')", "is not supported"),
        ("repeat('ab', 2147483647)", "too long"),
        ("get_json_object(repeat('[', 9999), '$')", "too deeply"),
    ] {
        assert_fails(&ctx, &format!("SELECT {expression}"), message).await;
    }
}
