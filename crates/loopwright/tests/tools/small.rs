//! `calculate`, `get_current_date` and `update_plan`.

use serde_json::json;

use crate::bench::Bench;

#[tokio::test]
async fn arithmetic_is_right_in_the_forms_that_models_write() {
    let bench = Bench::new();
    for (expression, expected) in [
        ("15% of 847", "127.05"),
        ("847 * 15%", "127.05"),
        ("15% * 847", "127.05"),
        ("847 的 15%", "127.05"),
        ("200 * (1 + 10%)", "220"),
        ("10% + 5%", "0.15"),
        ("0.1 + 0.2 =", "0.3"),
        ("2**100", "1267650600228229401496703205376"),
        ("-2^2 + 2^3^2 + 2^-1", "508.5"),
        ("10 % 3", "1"),
        ("-7 mod 3", "2"),
        ("10 % -3", "-2"),
        ("7.5 % 2", "1.5"),
        ("7 // 2", "3"),
        ("$1,234.5 × 2 ÷ 3 − 1", "822"),
        ("2x3 + 0xff + 1e3 + .5 + 010", "1271.5"),
        ("1.5(2)", "3"),
        ("sqrt(2)", "approx. 1.41421356237"),
        ("1/3", "approx. 0.333333333333 (exactly 1/3)"),
        ("1/3e12", "approx. 0.000000000000333333333333 (exactly 1/3000000000000)"),
        ("floor(2.5)^2 + sqrt(16)! + √9 + 2²", "35"),
        ("floor(10^30/3)", "333333333333333333333333333333"),
        ("floor(log10(1000)) + ceil(-1.5)", "2"),
        ("round(2.675, 2) + round(-2.5)", "-0.32"),
        ("round(sqrt(2), 3)", "1.414"),
        ("max(1,200) - min(3, 2, 5) + pow(2,3)", "206"),
        ("sin(2 * (pi/2))", "0"),
        ("(sqrt(2) + 1) * 2", "approx. 4.82842712475"),
        ("sin(30°) + cbrt(-8)", "-1.5"),
    ] {
        assert_eq!(
            bench.call("calculate", json!({"expression": expression})).await.success(),
            expected,
            "{expression}"
        );
    }
}

#[tokio::test]
async fn what_is_unclear_or_has_no_value_is_refused() {
    let bench = Bench::new();
    let nested = "(".repeat(900) + "1" + &")".repeat(900);
    let unclear =
        ["1,5 + 1", "200 + 10%", "10% - 3", "log(100)", "1/2(3)", "1 000", "3 # 4", "2d6", "5 m", "(1", "1.2.3"];
    let valueless = ["", "1/0", "5 % 0", "sqrt(-1)", "sin(10^30)", "floor(sqrt(2) * 10^30)", "9^9^9", &nested];
    for expression in unclear.into_iter().chain(valueless) {
        let refusal = bench.call("calculate", json!({"expression": expression})).await.failure();
        assert!(refusal.contains("calculate"), "{expression}: {refusal}");
    }
}

#[tokio::test]
async fn long_and_nested_sums_are_worked_out() {
    let bench = Bench::new();
    for (expression, expected) in [("1+".repeat(299) + "1", "300"), ("(1+".repeat(40) + "1" + &")".repeat(40), "41")] {
        assert_eq!(bench.call("calculate", json!({"expression": expression})).await.success(), expected);
    }
}

#[tokio::test]
async fn the_date_is_given_in_the_zone_that_was_asked_for() {
    let bench = Bench::new();
    let date = async |zone: &str| bench.call("get_current_date", json!({"timezone": zone})).await;
    let today = || jiff::Timestamp::now().strftime("%Y-%m-%d, %A").to_string();
    let (before, utc, after) = (today(), date("UTC").await.success(), today());
    assert!(utc.starts_with(&before) || utc.starts_with(&after), "{utc}");
    assert!(date("Asia/Tokyo").await.success().ends_with("UTC+09:00 (Asia/Tokyo)"));
    assert!(date("UTC-3:30").await.success().ends_with("UTC-03:30"));
    assert!(date("Mars").await.failure().contains("Asia/Tokyo"));
}

#[tokio::test]
async fn a_plan_comes_back_as_a_checklist() {
    let bench = Bench::new();
    let item = |text, status| json!({"text": text, "status": status});
    let items = [item("Read", "done"), item("Fix", "in_progress"), item("Test", "pending")];
    let plan = bench.call("update_plan", json!({"items": items})).await.success();
    assert_eq!(plan, "[x] Read\n[>] Fix (in progress)\n[ ] Test");
    assert!(bench.call("update_plan", json!({"items": [item("A", "soon")]})).await.failure().contains("pending"));
}
