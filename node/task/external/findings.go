package external

import (
	"context"

	"consilium/model/head"
	"consilium/model/metrics"
	"consilium/node/charter"
	"consilium/node/task"
)

// meanAUC is the value of external.best that stands for a multi-label trainer's findings.
const meanAUC = "auc"

func (d delegator) multilabel() bool { return d.rules.Task == charter.Multilabel }

// A findingsLearner is that of a multi-label trainer.
type findingsLearner struct{ *learner }

var _ task.Detector = findingsLearner{}

func (l findingsLearner) DetectTest(ctx context.Context, c task.Candidate) (metrics.Detections, error) {
	findings, err := head.Decode(c.Findings)
	if err != nil {
		return metrics.Detections{}, err
	}
	scores, err := l.closingScores(ctx, c, task.ClosingTest)
	if err != nil {
		return metrics.Detections{}, err
	}
	return *scores.Finished(l.finish(findings), l.rules.Classes).Detections, nil
}
