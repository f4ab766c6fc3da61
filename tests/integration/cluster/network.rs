//! Work distribution and network transfer volume.

use super::{
    create_cluster_session, create_test_tables, explain_analyze, join_addresses,
    start_three_workers,
};
use crate::support::{explain_plan, query_rows};

#[tokio::test(flavor = "multi_thread")]
async fn scans_are_balanced_and_probe_side_is_not_shuffled() {
    let directory = tempfile::tempdir().unwrap();
    let workers = start_three_workers(directory.path(), &[]);
    create_test_tables(directory.path()).await;
    let (ctx, _) = create_cluster_session(directory.path(), &join_addresses(&workers)).await;
    // Disables runtime filters, so that the scans return every row of the tables.
    let setting = "SET datafusion.optimizer.enable_join_dynamic_filter_pushdown=false";
    query_rows(&ctx, setting).await;
    let full_scan_bytes = explain_analyze(&ctx, "SELECT k, v FROM big")
        .await
        .row_bytes_sent;
    assert!(full_scan_bytes > 100_000, "{full_scan_bytes}");

    for (join, max_bytes) in [
        ("small_b s JOIN big_b b", 10_000),
        ("small_b s FULL JOIN big_b b", 10_000),
        ("small s JOIN big b", full_scan_bytes / 2),
        ("small s FULL JOIN big b", full_scan_bytes / 2),
    ] {
        let query = format!("SELECT sum(v), sum(w) FROM {join} ON b.k = s.k");
        let actual = explain_analyze(&ctx, &query).await;
        assert!(actual.plan.contains("Stage 1"), "{actual:?}");
        assert_eq!(actual.rows_read.len(), 3, "{actual:?}");
        assert!(
            actual.rows_read.iter().all(|&row_count| row_count > 4000),
            "{actual:?}"
        );
        assert!(
            actual.rows_read.iter().sum::<usize>() <= 20_500,
            "{actual:?}"
        );
        assert!(
            (1..max_bytes).contains(&actual.row_bytes_sent),
            "{actual:?}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn runtime_filters_apply_on_workers() {
    let directory = tempfile::tempdir().unwrap();
    let workers = start_three_workers(directory.path(), &[]);
    create_test_tables(directory.path()).await;
    let (ctx, _) = create_cluster_session(directory.path(), &join_addresses(&workers)).await;
    let query = "SELECT sum(v) FROM big b JOIN small s ON b.k = s.k WHERE w < 20";
    let actual = explain_analyze(&ctx, query).await;
    assert!(actual.rows_read.iter().sum::<usize>() < 1000, "{actual:?}");

    // The input stage of this join's probe side is never read, so it reports no metrics.
    let query = "SELECT /*+ MAPJOIN(s) */ * FROM (SELECT tag, max(k) AS k FROM big GROUP BY tag) b
        JOIN small s ON b.k = s.k WHERE w % 2 = 3";
    assert!(explain_analyze(&ctx, query).await.plan.contains("Stage 3"));

    query_rows(&ctx, "SET mapjoin.distributed.bytes_per_task=10000000").await;
    assert!(!explain_plan(&ctx, query).await.contains("ClusterExec"));
}
