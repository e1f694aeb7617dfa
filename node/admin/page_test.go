package admin

import (
	"context"
	"errors"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"consilium/model/metrics"
)

const hostile = `<img src=x onerror=alert(1)>"\` + "\n"

// namedSite has a hostile name wherever users choose one.
type namedSite struct{ fakeSite }

func (*namedSite) metrics() *metrics.Metrics {
	counts := make([]int64, metrics.TallyLen(2))
	counts[0], counts[3] = 5, 7
	return new(metrics.Tally{Counts: counts}.Metrics([]string{hostile, "b"}))
}

func (s *namedSite) Status(ctx context.Context) (Status, error) {
	history, err := s.History(ctx)
	return Status{
		LastScored: lastScored(history),
		Name:       hostile, Running: true, Why: hostile, Phase: "collecting", WaitingFor: []string{hostile}, Notices: []string{hostile}, Test: new(metrics.NewResult(*s.metrics())),
		Alerts: []Alert{{Round: 1, Text: hostile}}, Spending: Spending{new(1.5), &Budget{Epsilon: 2, Delta: 1e-5}},
	}, err
}

func (*namedSite) Studies(context.Context) ([]Study, error) {
	return []Study{{Name: hostile, State: Running}, {Name: hostile, Proposer: hostile, About: hostile, Why: hostile, AwaitsThisSite: true}}, nil
}

func (*namedSite) Peers(context.Context) ([]Peer, error) {
	return []Peer{{Name: hostile, Connected: true}}, nil
}

func (s *namedSite) History(context.Context) ([]Round, error) {
	v := new(0.25)
	return []Round{{Round: 1, TrainLoss: 9, Validation: s.metrics(), DeletionAUC: v, DeletionAUCStd: v, Faithfulness: v, FaithfulnessStd: v, IncreaseInConfidence: v}, {Round: 2}}, nil
}

func (*namedSite) ModelCard(context.Context) (ModelCard, error) {
	return ModelCard{
		Classes: []string{hostile}, Members: []string{hostile}, Settings: map[string]string{"model.name": hostile},
		ROC: []metrics.Curve{{Class: hostile, Points: [][2]float64{{0, 0}, {1, 1}}}},
	}, nil
}

func (*namedSite) Evidence(context.Context) ([]Probed, error) {
	return []Probed{{Name: hostile, Label: hostile, Maps: []HeatMap{{Class: hostile}}}}, nil
}

func (*namedSite) Explain(_ context.Context, file io.Reader) (HeatMap, error) {
	if size, err := io.Copy(io.Discard, file); err != nil || size == 0 {
		return HeatMap{}, errors.Join(err, errors.New("that file gives no image"))
	}
	return HeatMap{Class: hostile, Unfamiliar: true}, nil
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { clear(p); return len(p), nil }

func request(t *testing.T, d endpoint, method, path string, body io.Reader, headers ...string) (status int, text string) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, "http://"+d.Address+path, body)
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	response, err := new(http.Transport{DisableKeepAlives: true}).RoundTrip(r)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	answer, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(answer)
}

func TestNamesStayTextAndAllButHealthNeedsTheToken(t *testing.T) {
	dir := t.TempDir()
	d := serve(t, new(namedSite), filepath.Join(dir, "admin.json"))
	token := viewersToken(t, d)
	for route, want := range map[string]string{
		"GET /": "Drop an image", "GET /dashboard/live": "awaited", "GET /dashboard/evidence": "&lt;img", "POST /dashboard/explain": "&lt;img",
		"GET /metrics": `consilium_peer_awaited{site="<img src=x onerror=alert(1)>\"\\\n"} 1`, "GET /v1/status": "/?token=" + token,
		"GET /dashboard/report": "Model card", "GET /v1/card": "roc", "GET /v1/evidence": "maps", "POST /v1/explain": "overlay",
	} {
		method, path, _ := strings.Cut(route, " ")
		status, text := request(t, d, method, path, strings.NewReader("image"), "Authorization", "Bearer "+token)
		if status != http.StatusOK || !strings.Contains(text, want) || path != "/metrics" && strings.Contains(text, "<img src=x") {
			t.Errorf("%s gives %d: %s", route, status, text)
		}
		if status, _ := request(t, d, method, path+"?token="+token, nil); (status == http.StatusOK) != (path == "/") {
			t.Errorf("%s with the token in its link gives %d", route, status)
		}
		if status, _ := request(t, d, method, path, nil); status != http.StatusUnauthorized {
			t.Errorf("%s with no token gives %d", route, status)
		}
	}
	if status, text := request(t, d, http.MethodGet, "/healthz", nil); status != http.StatusOK || text != "ok\n" {
		t.Errorf("the health is %d %q", status, text)
	}
}

func TestBadUploadsAreRefusedWithTheirCause(t *testing.T) {
	d := serve(t, new(namedSite), filepath.Join(t.TempDir(), "admin.json"))
	upload := func(body io.Reader, headers ...string) (int, string) {
		return request(t, d, http.MethodPost, "/dashboard/explain", body, append(headers, "Authorization", "Bearer "+d.Token)...)
	}
	if status, text := upload(nil); status != http.StatusUnprocessableEntity || !strings.Contains(text, "no image") {
		t.Errorf("an empty file gives %d %q", status, text)
	}
	if _, text := upload(strings.NewReader("image")); !strings.Contains(text, "This image is unfamiliar") {
		t.Errorf("an unfamiliar image gives %s", text)
	}
	if status, text := upload(io.LimitReader(zeros{}, maxUpload+1)); status != http.StatusRequestEntityTooLarge || !strings.Contains(text, "over 64 MiB") {
		t.Errorf("a large file gives %d %q", status, text)
	}
	for _, header := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Origin", "https://page.example"}} {
		if status, _ := upload(strings.NewReader("image"), header...); status != http.StatusForbidden {
			t.Errorf("%v gives %d", header, status)
		}
	}
}

func TestAReportStandsAloneAndHoldsImagesOnlyWhenTold(t *testing.T) {
	for _, images := range []bool{false, true} {
		var page strings.Builder
		report, err := Gather(t.Context(), new(namedSite), images)
		if report.Status.DashboardURL = "http://127.0.0.1/?token=secret"; errors.Join(err, report.Write(&page)) != nil {
			t.Fatal(err)
		}
		text := page.String()
		if strings.Contains(text, "data:image") != images || !strings.HasPrefix(text, ReportStart) || !strings.Contains(text, "ROC") {
			t.Errorf("with images %t the report is %s", images, text)
		}
		for _, never := range []string{"<img src=x", "<script", "secret", "http://", "https://", "NaN", "ZgotmplZ"} {
			if strings.Contains(text, never) {
				t.Errorf("the report has %q", never)
			}
		}
	}
}
