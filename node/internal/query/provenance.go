package query

import (
	"errors"

	"consilium/model/data"
	"consilium/node/admin"
	"consilium/node/internal/home"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

// provenance is that of the chosen model.
func (q *Reader) provenance(h *History) (p admin.Provenance, err error) {
	if p.Studies, p.Flow, err = q.home.Provenance(); err != nil && !errors.Is(err, home.ErrNoStart) {
		return p, err
	}
	r := h.at(h.chosen())
	validation, _ := r.exported()
	f := r.finish.found()
	p.Validation, p.Trains, p.Refitted, p.Calibrated, p.Detectors = h.metrics(validation), h.trains, f.Fitted(), f.Calibrated, f.Detectors()
	for _, own := range f.Each {
		p.Calibrated = p.Calibrated || own.Calibrated
	}
	if finisher, ok := tasks.For(h.founding).(task.Finisher); ok && r.finish != nil {
		p.Adjusted = finisher.Finishing().Adjusted
	}
	if f.Usable() && f.Each == nil {
		p.Decision = &f.Decision
	}
	for class := range min(len(f.Images), len(f.Patients)) {
		p.Census = append(p.Census, data.Count{Images: int(f.Images[class]), Patients: int(f.Patients[class])})
	}
	return p, nil
}
