package query

import (
	"fmt"
	"slices"

	"consilium/aggregate"
	"consilium/model/census"
	"consilium/model/metrics"
	"consilium/node/admin"
	"consilium/node/internal/home"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

// lastSum is the newest sum, and what sites have published of its model since.
type lastSum struct {
	height     uint64
	findings   []byte
	statements []aggregate.Statement
}

// follow notes a height's sum or statements, and who has been in a sum or has stood apart.
func (h *History) follow(e aggregate.Entry) {
	switch {
	case e.Publishing():
		h.last.statements = append(h.last.statements, e.Statements()...)
		for _, s := range e.Statements() {
			h.apart[s.Site] = h.apart[s.Site] || s.Apart
		}
	case len(e.Scores) > 0 || e.Motion != nil && e.Motion.Kind == aggregate.Rollback:
		h.last = lastSum{height: h.height, findings: e.Findings()}
		for _, name := range e.Roster {
			h.summed[name] = true
		}
	}
}

func (h *History) observes() bool { return task.Can[task.Observer](tasks.For(h.founding)) }

// external reports whether a site has only validated.
func (h *History) external(name string) bool { return h.apart[name] && !h.summed[name] }

// bySite has a row for each site that has published a sound result of the chosen model.
func (h *History) bySite() []metrics.SiteResult {
	rows := []metrics.SiteResult{}
	for _, s := range h.last.statements {
		if r := task.ReadSiteScores(tasks.For(h.founding), s.Body); r != nil {
			rows = append(rows, metrics.SiteResult{Name: s.Site, External: h.external(s.Site), Metrics: *r})
		}
	}
	return rows
}

// census is nil for another kind of study, and until its last step has been summed.
func (h *History) census(site *home.Home) *census.Report {
	surveyor, ok := tasks.For(h.founding).(task.Surveyor)
	if !ok {
		return nil
	}
	own := site.Own()
	if report := surveyor.Findings(h.last.findings, nil); report == nil || own.Height != h.last.height || !slices.Contains(report.Sites, site.Self.Name) {
		return report
	}
	return surveyor.Findings(h.last.findings, own.Lanes)
}

// describeKind adds what a census or an evaluation has found, and what this site alone knows of the result.
func (h *History) describeKind(status *admin.Status, site *home.Home) {
	status.Kind, status.Role = h.founding.StudyKind(), home.Role("").String()
	validates := site.Validates()
	if validates {
		status.Role = home.Validate.String()
	}
	if h.head.Stage < aggregate.Attesting {
		return
	}
	if status.Census = h.census(site); status.Census != nil {
		status.Notices = append(status.Notices, status.Census.Differences...)
	}
	if own := site.Own(); own.Height > h.last.height {
		status.OwnTest = task.ReadSiteScores(tasks.Exact(h.founding), own.Scores)
	}
	published := status.Test != nil && slices.ContainsFunc(status.Test.BySite, func(row metrics.SiteResult) bool { return row.Name == site.Self.Name })
	switch {
	case validates && h.summed[site.Self.Name]:
		status.Notices = append(status.Notices, "This site was in the study's sums before its role became validate, so its images are no external test.")
	case validates && status.OwnTest == nil:
		status.Notices = append(status.Notices, "This site has not tested the model: it was away when the study ended, or has no image that the model has not seen. "+
			"'consilium export' and 'consilium evaluate --home' do so now.")
	case site.Settings.PublishSiteResults && status.Test != nil && !published:
		status.Notices = append(status.Notices, fmt.Sprintf("This site's own result is not published. That needs an exact test with no differential privacy, %d patients, "+
			"and that the sites left unpublished are none or %d (exchange.min_sites).", metrics.LeastPatients, h.founding.Exchange.MinSites))
	}
}

// censusWarnings stand for those on a model.
func (h *History) censusWarnings(surveyor task.Surveyor) []string {
	if h.head.Stage < aggregate.Attesting {
		return []string{}
	}
	report := surveyor.Findings(h.last.findings, nil)
	if report == nil {
		return []string{"The census was void: too few sites answered its last step. Take another once all are up."}
	}
	return report.Warnings
}
