// Every tuned number of the default solver and the onset, with what it trades.
//
// Most trade time against the chance of missing the best solution. After changing one, run
// bench/solver_quality.py for the quality and bench/bench_solver.py for the time. Gains and
// tolerances are in nats of the objective; c is a candidate's score (solver/candidates.hpp).
#pragma once

#include "common/types.hpp"

namespace ib {

// ---- Guards against overflow and 0 / 0. These are not tuned.

// The least q(y|z) / p(y) outside the textbook iteration. It costs at most β times itself, and
// without it a zero would stay for ever.
constexpr double kDecoderFloor = 1e-16;
// A weight that counts as none, and a score low enough to rule out whatever has it.
constexpr double kTinyWeight = 1e-100, kRuledOut = 1e300;
// Bounds on an extrapolated log-decoder, on ln c, and on a ratio that is then squared.
constexpr double kMinLogRatio = -60.0, kMaxLogRatio = 680.0, kMaxLogScore = 200.0;
constexpr double kMaxRatio = 1e120;
// A term of Z(x) may move by this much in its logarithm between sweeps. Twice it is within range.
constexpr double kMaxLogChange = 300;
// For each unit of β, what rounding to float32 can hide of a candidate's gain, and of a step's.
constexpr double kRoughScoreError = 2e-8, kRoughRounding = 1e-11;

// ---- Stopping (accelerated_iteration.hpp). Smaller tolerances cost sweeps.

// The tolerance is at most the first share of the objective, and at least the second of its terms.
constexpr double kRelativeTolerance = 1e-6, kObjectiveRounding = 1e-15;
// A first sweep's fall is unknown, and is taken as this multiple of what its decoder step gained.
constexpr double kFirstFallFactor = 4;
// Multiples of the tolerance for solutions that are only a stage: one to be compared or merged, one
// that forced merges will change again, and the last of those. Larger ones can misrank solutions.
constexpr double kRoughSlack = 1e3, kShrinkingSlack = 1e5, kShrunkSlack = 1e2;
// The multiple for a large table's solution that has more clusters than the caller allows.
constexpr double kExcessSlack = 1e4;
// A log-decoder entry below kLogTail hardly moves the objective, yet can grow until it does. So no
// iteration ends while one rises by more than kTailRise in a step.
constexpr double kLogTail = -6, kTailRise = 0.1;
// The same rise with momentum, and the share of the cluster's weight that it counts as a gain.
constexpr double kTailMomentum = 4, kTailGain = 0.01;
// The least gain worth pursuing is kUsualGain, held between two multiples of the tolerance, and
// above rounding. Smaller values find fainter clusters, slowly.
constexpr double kUsualGain = 2e-6, kRoundingGain = 3e-10;
constexpr double kMinGainFactor = 200, kMaxGainFactor = 1000;

// An objective that gains less than kFlatGain for each nat of complexity is flat. Complexity below
// kFlatComplexity shows nothing. Its fall is then measured over kWindowFactor / √gain sweeps, up to
// a limit, and a merge must gain kClearMerge of the complexity that it removes, or wait. Shorter
// windows stop sooner, and further from the optimum.
constexpr double kFlatGain = 0.01, kFlatComplexity = 0.01, kClearMerge = 0.05;
constexpr double kWindowFactor = 1, kMaxWindow = 500;

// ---- Momentum and pruning (accelerated_iteration.hpp, pruning.hpp).

// The share of the plain step that joins the velocity. More is faster, until it overshoots.
constexpr double kExtraStep = 0.7;
// On a large table the momentum also rises by up to the first number, over so many steps. More
// follows a nearly flat valley faster, and is restarted oftener.
constexpr double kExtraMomentum = 0.03, kExtraMomentumRun = 100;
// It can keep up an oscillation, so each rise of the objective leaves this share of it.
constexpr double kExtraMomentumKept = 0.7;
// It is used between so many sweeps of one iteration. Most end sooner, and it would slow those.
constexpr Index kExtraMomentumFrom = 40, kExtraMomentumUntil = 1000;
// Momentum starts once a fall is this share of the last; it would disturb faster convergence.
constexpr double kSlowConvergence = 0.05;
// After a fall below this, a sweep may skip negligible entries. More could skip ones that revive.
constexpr double kSteadyFall = 1e-3;
// Sweeps before the first pruning, and the range between later ones. Early pruning saves work, but
// can remove a cluster that was about to grow.
constexpr Index kSweepsBeforePruning = 3;
constexpr Index kMinPruningInterval = 2, kMaxPruningInterval = 16;
// No cluster with more than this share of the weight is dropped; a merge removes it more safely.
constexpr double kMaxDroppedShare = 0.5;
// The share of the tolerance that dropping a fading cluster may lose. More drops ones that revive.
constexpr double kDropLoss = 1e-5;
// On a large table: merges follow drops of less than the first share of the clusters, and a cluster
// below the second share of its partner's weight may join others that merge with it.
constexpr double kFewDropped = 0.1, kLightShare = 0.1;
// One round merges one cluster in so many, if forced or at α < 1. Fewer is slower and less greedy.
constexpr Index kForcedMergeOneIn = 4, kHardMergeOneIn = 8;
// Partners tried for each cluster where a poor merge cannot be undone. Each costs a row of logs.
constexpr Index kMergePartners = 5;
// Above so many clusters, if this share gains by merging, many may merge into one in a round.
constexpr Index kManyClusters = 64;
constexpr double kMostlyMergeable = 0.9;

// A table is large from so many rows and entries. A smaller one takes none of the shortcuts that
// are marked for large tables, since its sweeps cost next to nothing.
constexpr Index kLargeRows = 80, kLargeEntries = 4000;

// ---- The active set (active_set.hpp), for large tables.

// Reading the table costs a step as much as so many more members, and a rough step costs this share
// of an exact one.
constexpr Index kStepOverhead = 4;
constexpr double kRoughCost = 0.6;
// A member has this share of the mean gain. Fewer members take cheaper steps, which gain less.
constexpr double kActiveShare = 0.12;
// Members that would cost more than this share of a sweep are joined by all the other clusters.
constexpr double kMaxActiveShare = 0.5;
// What all the steps between two sweeps may cost, in sweeps. More puts off pruning.
constexpr double kActiveSweeps = 3;
// Without momentum, steps begin only if a sweep gained so many tolerances for each sweep's cost.
constexpr double kWorthSteps = 20;
// Steps end once they gain less for their cost than this multiple of what the other clusters would.
constexpr double kActiveAdvantage = 1.5;
// A change below the first share of the tolerance counts as none. Steps for growth end once it
// offers less than the second share of what is worth waiting for.
constexpr double kLeastActiveFall = 0.02, kGrowthLeft = 0.5;
// The share of its run that a cluster keeps when it overshoots. Less is steadier, and slower.
constexpr double kOvershotRun = 0.7;

// ---- Fitting weights (weight_fit.hpp).

// More steps save steps of the decoders, which cost more on a wide table.
constexpr Index kMinWeightSteps = 8, kMaxWeightSteps = 16, kColumnsPerWeightStep = 50;
// The fit ends once a step gains this share of what the first did.
constexpr double kFittedWeights = 1e-3;
// The most that it changes ln q(z), since the decoders that it holds fixed would soon have moved.
constexpr double kMaxWeightChange = 2;

// ---- Adding clusters (add_clusters.hpp, candidate_starts.hpp). More effort misses fewer.

// How hard to look. A candidate is expected to repeat its last rise `least_rises` times, plus
// `rises_factor` times as often as a geometric series would, up to `most_rises`. Hopeful values
// keep it for longer.
struct SearchEffort {
  int steps;               // the most updates of a candidate
  Index rows_per_cluster;  // candidates from rows, for each cluster that several rows share
  double momentum;         // the most that its updates get
  double gain_share;  // of the least gain worth pursuing, since fewer updates understate a gain
  double least_rises, rises_factor, most_rises;
  Index new_cluster_sweeps;  // before the clusters that it adds may be pruned
};
IB_SHARED constexpr SearchEffort search_effort(bool large_table) {
  return large_table ? SearchEffort{16, 2, 0.6, 0.3, 2, 1, 10, 4}
                     : SearchEffort{60, 4, 0, 1, 10, 4, 30, 8};
}
// A solution that was built up from a sample can lack many faint clusters, which a start from every
// row would have kept. Its check has more candidates.
constexpr Index kThoroughRowsPerCluster = 8;
// A candidate's momentum grows by the first in each update, and adds the second share of the plain
// step. It moves a log-decoder by no more than the third, since a large change will not repeat.
constexpr double kCandidateRamp = 0.4, kCandidateExtraStep = 0.4, kMaxCandidateMove = 0.5;
// Fewer candidates take exact products, which saves making a rough copy of the table.
constexpr Index kMinRoughCandidates = 32;
// A candidate is at rest once its score is more than so many of its last rises.
constexpr double kRisesAtRest = 60;
// Updates of a candidate that only proposes a cluster, where more found nothing better.
constexpr int kQuickCandidateSteps = 5;
// Candidates from rows, before those for each cluster. One in kWorstServedOneIn is the row that is
// served worst, and the others are drawn by p(x).
constexpr Index kRowCandidates = 32, kWorstServedOneIn = 4;
// A row whose own term in ln c lies between these has a cluster to itself, and needs no candidate.
constexpr double kOwnClusterLow = -0.001, kOwnClusterHigh = 1e-6;
// On a large table, nor does a row with this share of a cluster's weight.
constexpr double kMainRowShare = 0.4;
// If badly served rows together offer this share of the least gain, each that offers so many
// tolerances gets a candidate. Lower values serve rarer rows, with more candidates.
constexpr double kRareRowsShare = 0.1, kRareRowTolerances = 2;
// Candidates from rows blurred toward p(y), by at least kMinBlur. They matter most in small tables,
// so their count is limited by the rows, and by a budget of entries along each axis.
constexpr Index kMinBlurred = 8, kMaxBlurred = 64, kBlurredPerRow = 6;
constexpr Index kBlurredBudgetX = 3072, kBlurredBudgetY = 8192;
constexpr double kMinBlur = 0.1, kBlurRange = 0.9;
// A pair gets a candidate between them if merging loses less than kCloseLoss times their weight,
// counted up to kCloseWeights times the lighter's. Pairs are sure of one place in kPairsOneIn.
constexpr double kCloseLoss = 0.7, kCloseWeights = 4, kMaxPairBlur = 0.1;
constexpr Index kPairsOneIn = 3;
// Candidates closer than this, in β · KL, are one. Among kFewCandidates it does not pay to look.
constexpr double kSameCandidate = 0.02, kFewCandidates = 8;
// A new cluster's weight is a Newton step up to kMaxNewtonWeight. Past kSteepGradient that is poor,
// and EM steps take it up to kMaxNewWeight. A better first weight saves sweeps.
constexpr double kMaxNewtonWeight = 0.5, kSteepGradient = 0.1, kMaxNewWeight = 0.9;
constexpr int kNewWeightSteps = 3;
// The most sizes to try for the first split, and the widest, which keeps q(z|x) positive.
constexpr int kSplitTrials = 40;
constexpr double kMaxSplit = 0.9;

// ---- Restarts, for problems that are not convex (restarts.hpp). More find better optima.

// The most rows to start from, and the blur that lets a sample of them attract the other rows.
constexpr Index kMaxStartRows = 4096;
constexpr double kSampleBlur = 1e-3;
// Rounds of adding clusters to the trivial solution, where a start from the rows did worse than it.
constexpr int kRegrowthRounds = 2;
// A restart must gain this share of the objective to earn further tries.
constexpr double kClearGain = 1e-3;
// Restarts fill a budget of array entries. A start from the previous β is likely good, so it gets
// one in kWarmRestartsOneIn.
constexpr Index kRestartBudget = 100000, kWarmRestartsOneIn = 8;
constexpr Index kMinRestarts = 3, kMaxRestarts = 40, kRestartsPerRow = 2;
// Random starts of the hard clustering, at most kTrialsAtOnce: at a first β, and at later ones.
constexpr Index kHardStarts = 10, kWarmHardStarts = 2;
// Where no limit binds, merging rows already gives a good start, and the others fill this budget of
// terms in a pass.
constexpr Index kUnlimitedHardBudget = 1000000;
// Sweeps from a random encoder, plain or with β rising from kAnnealingStart times 1/ρ².
constexpr int kRandomSweeps = 6, kAnnealingSweeps = 30;
constexpr double kAnnealingStart = 1.2;
// By H(Z|X) / H(Z): below the first a solution gets only hard starts, and above the second only
// soft ones. The other kind seldom wins there.
constexpr double kNearlyHard = 0.03, kMostlySoft = 0.6;
// Rounds of releasing rows from a large table's best solution: at a first β, and at later ones.
// Each has so many sweeps, and the first of them releases this share of the rows.
constexpr Index kReleaseRounds = 4, kWarmReleaseRounds = 1;
constexpr int kReleaseSweeps = 12;
constexpr double kReleasedShare = 0.5;
// Below this H(Z|X) / H(Z), exact moves of single rows leave those rounds nothing to find.
constexpr double kLeastReleaseSoftness = 0.01;
// Where a row raises its own logit by less, a large table's starts are all soft, and far cheaper.
constexpr double kLightRowLogit = 0.05;
// The share of each row that is spread over all clusters, when a hard clustering starts soft
// sweeps. Without it, a decoder's zeros would keep rows out.
constexpr double kLabelBlur = 1e-3;

// ---- Hard clusterings (partition_search.hpp). Check these with bench/bench_clustering.py.

// Trials whose labels are held at once, which is the most threads that random starts can use.
constexpr Index kTrialsAtOnce = 16;
// Rounds of splitting and merging: one for so many random starts, and the trials in each.
constexpr Index kStartsPerRound = 3, kTrialsPerRound = 2;
// A round splits one cluster in so many. Failures halve that, and it returns after so many.
constexpr Index kSplitOneIn = 3, kSplitHalvings = 3;
// The random factor on a weight, when clusters are chosen to split, is from this to 1 more.
constexpr double kLeastSplitFactor = 0.4;
// Passes end once they move this share of the rows: on the way, and before scores are compared.
constexpr double kRoughMoves = 0.02, kFineMoves = 0.005;
// The most passes from a random start, after splits, after merges, and at the very end.
constexpr Index kStartPasses = 3, kSplitPasses = 2, kMergedPasses = 3, kMaxPasses = 1000;
// Below so many terms in a pass, trials are cheap, and the rounds and passes grow by up to these
// factors. Rows count as no longer than the usual document, so that the sparse and dense forms of a
// table get the same search.
constexpr Index kMaxRoundsFactor = 8, kSmallPassesFactor = 4;
constexpr Index kSmallTrialWork = 200000, kUsualRowLength = 64;
constexpr Index kTermsPerVisit = 16;  // what a row costs besides its columns
// Scores that differ by less are equal.
constexpr double kScoreRounding = 1e-13;
// The most cells that the dynamic programme searches in full (intervals.hpp).
constexpr double kMaxIntervalSearch = 4e6;

// ---- Following β (path_solver.hpp).

// Room to work in, which costs memory: spare clusters, the fewest to start from, and candidates.
constexpr Index kSpareClusters = 8, kMinStartClusters = 64;
constexpr Index kBaseCandidates = 96, kCandidatesPerCluster = 4;
// Candidates may fill this many entries, even where that is more of them than clusters.
constexpr Index kCandidateEntries = Index(1) << 21;
// The room grows unless one cluster in so many could still be added.
constexpr Index kSpareOneIn = 4;
// A cold start tries a sample of kSampleRows, and then ones kSampleGrowth times as large, while the
// table has kRowsPerSample times more rows, or more under a limit. A sample that proves too small
// is wasted work.
constexpr Index kSampleRows = 32, kSampleGrowth = 4, kRowsPerSample = 2, kLimitedRowsPerSample = 8;
// A sample is too small if the first share of the rows would each want a cluster, or the second in
// a table of over kMaxStartRows. It is also once the clusters added to it reach the third share.
constexpr double kAllRowsShare = 0.08, kMostRowsShare = 0.5, kGrownShare = 0.12;
// So few clusters never count as that share, since a sample alone can leave nearly as many.
constexpr Index kMinGrownClusters = 48;
// Clusters are added to a sample, with this multiple of the tolerance, while each round multiplies
// their count by the second number. On so rough a solution, smaller rounds find mostly false ones.
constexpr double kGrowingSlack = 1e5, kClearGrowth = 1.25;
// A prediction extends the last step by at most this factor. A longer one is often undone.
constexpr double kMaxPrediction = 1.5;
// The optimality check is put off while β and the relevance stay within the first two shares of
// their last checked values, or the relevance alone within the third. Small tables are cheap to
// check, so the shares also grow with the rows.
constexpr double kNearBeta = 0.05, kNearRelevance = 0.01, kSameRelevance = 1e-3;
constexpr double kNearBetaPerRow = 2e-4, kSameRelevancePerRow = 5e-6;

// ---- The onset (onset.hpp). A candidate's `peak` is its largest r(x) / p(x).

// Candidates start at as many vertices as fit in this many entries. Fewer can miss the optimum.
constexpr Index kOnsetEntries = Index(1) << 24, kMinOnsetCandidates = 256;
// No vertex starts at more than this multiple of 1/ρ², so that its first logits stay accurate.
constexpr double kMaxVertexQuotient = 1e6;
// Unless a vertex ends below kWellBelowSpectral / ρ², candidates also start at three distances to
// each side of p(x). An optimum is found only from about its own distance.
constexpr double kWellBelowSpectral = 0.9, kFarStart = 0.7, kMiddleStart = 0.04, kNearStart = 0.002;
constexpr Index kSpectralStarts = 6;
// After s steps the momentum is s / (s + delay) + s / ramp, up to a limit. More overshoots oftener.
constexpr double kMomentumDelay = 3, kMomentumRamp = 50, kMaxMomentum = 1.3;
// Below this KL[r ‖ p] the quick formula cancels, and a second pass of logarithms replaces it.
constexpr double kSmallDivergence = 0.01;
// Below these divergences r is p and its quotient is 0 / 0; then the quotient's relative rounding.
constexpr double kZeroRelevance = 1e-28, kZeroComplexity = 1e-20, kQuotientRounding = 1e-14;
// Up to kMarginalPeak a candidate is p(x), and up to kCollapsingPeak it is falling into it. Up to
// kFlatPeak it moves so slowly that it needs kFlatSteps of momentum before it counts as at rest.
constexpr double kMarginalPeak = 1 + 1e-6, kCollapsingPeak = 1.02, kFlatPeak = 3, kFlatSteps = 12;
// A candidate leaves if it trails the best by so many of its steps. Fewer can lose a slow winner.
constexpr double kMaxLagSteps = 1000;
// Every few steps, among many, a candidate leaves if a better one is within this share of its
// squared distance from p. A larger share saves steps, and can confuse two optima.
constexpr Index kManyCandidates = 12, kDuplicatePeriod = 4;
constexpr double kDuplicateRadius = 0.01;
// Quotients tie within the first share of their distance from 1, plus the second for rounding.
// They tie exactly within the third share of that.
constexpr double kTiedQuotients = 1e-9, kTieRounding = 1e-13, kExactTie = 1e-3;
// The relative difference within which two optimal r are the same.
constexpr double kSameOptimum = 1e-4;
// Rounding allowed in κ and the fourth moments, in β_c = 1 and ρ = 1, and in I(X;Y).
constexpr double kMomentRounding = 1e-10, kUnitRounding = 1e-12, kInformationRounding = 1e-9;
// The second order is left out where κ is below this multiple of the error in r, which is the
// square root of the tolerance or of kFinestTolerance.
constexpr double kMinKappaFactor = 3, kFinestTolerance = 1e-13;
// The fit of p(x) as a mixture of optima ends when it is exact or stalls. Ending early hides jumps.
constexpr int kMixtureSteps = 5000;
constexpr double kExactMixture = 1e-9, kStalledMixture = 0.999;

}  // namespace ib
