package admin

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func browser(t *testing.T) context.Context {
	if _, err := exec.LookPath("chromium"); err != nil {
		t.Skip("this test needs Chromium")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	t.Cleanup(cancel)
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.Flag("disable-component-update", true), chromedp.DisableGPU, chromedp.WSURLReadTimeout(2*time.Minute))...)
	t.Cleanup(stopBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	return ctx
}

// TestInChromium has its parts share one tab, since a browser is slow to start.
func TestInChromium(t *testing.T) {
	ctx := browser(t)
	t.Run("report", func(t *testing.T) { reportFitsA4AndATablet(ctx, t) })
	for name, test := range map[string]func(tab){
		"uploads": uploadsKeepTheirNames, "notices": noticesSayWhatToDo, "frozen": aFrozenNodeShows, "reading": updatesLeaveTheReaderBe, "finished": aFinishedRunFitsAndDownloads,
	} {
		t.Run(name, func(t *testing.T) {
			p := tab{t, ctx, training()}
			d := serve(t, p.site, filepath.Join(t.TempDir(), "admin.json"))
			p.check(chromedp.Do(ctx, chromedp.EmulateViewport(768, 500), chromedp.Navigate("http://"+d.Address+"/?token="+viewersToken(t, d))))
			p.run(`window.$ = selector => document.querySelector(selector)
				window.drop = (...names) => {
					const dataTransfer = new DataTransfer()
					for (const name of names) dataTransfer.items.add(new File([name.split(".")[0]], name))
					dispatchEvent(new DragEvent("drop", {dataTransfer}))
				}`)
			p.await(`document.title == "north: nodules, collecting"`)
			test(p)
		})
	}
}

// A tab shows a stage's dashboard.
type tab struct {
	*testing.T
	ctx  context.Context
	site *stage
}

func (p tab) check(err error) {
	if p.Helper(); err != nil {
		p.Fatal(err)
	}
}

func (p tab) run(script string) {
	p.Helper()
	_, err := chromedp.Run(p.ctx, chromedp.Evaluate[bool]("{"+script+"\n}; true"))
	p.check(err)
}

func (p tab) await(condition string) {
	p.Helper()
	if _, err := chromedp.Run(p.ctx, chromedp.Poll[bool]("Boolean("+condition+")", chromedp.WithPollingInterval(100*time.Millisecond), chromedp.WithPollingTimeout(time.Minute))); err != nil {
		text, _ := chromedp.Run(p.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		p.Fatalf("%s: %v, in:\n%s", condition, err, text)
	}
}

func (p tab) shows(selector, text string) {
	p.Helper()
	p.await(fmt.Sprintf(`$(%q)?.innerText.includes(%q)`, selector, text))
}

// nextRound returns once the page has been renewed.
func (p tab) nextRound() {
	p.Helper()
	p.site.set(func(d *dashboard) {
		d.Status.Round, d.Status.Height, d.Status.BytesSent = d.Status.Round+1, d.Status.Height+1, d.Status.BytesSent+1000
		d.History = append(d.History, Round{Round: d.Status.Round, Validation: d.History[0].Validation})
	})
	p.await(fmt.Sprint(`$("#round").dataset.round == `, p.site.now().Status.Round))
}

func uploadsKeepTheirNames(p tab) {
	choose := func(name, content string) {
		path := filepath.Join(p.TempDir(), name)
		p.check(os.WriteFile(path, []byte(content), 0o600))
		p.check(chromedp.Do(p.ctx, chromedp.SetUploadFiles(chromedp.CSS("#file"), []string{path})))
	}
	answers := func(want string) {
		p.Helper()
		p.await(fmt.Sprintf(`[...$("#explained").children].map(card => card.querySelector("h3").innerText + "=" + card.querySelector("strong")?.innerText).join() == %q`, want))
	}
	for want, overtake := range map[string]func(){"scan.dcm=scan": func() { choose("scan.dcm", "scan") }, "other.png=other": func() { p.run(`drop("other.png")`) }} {
		choose("large.jpg", "slow")
		<-p.site.slowBegun
		overtake()
		answers(want)
		p.site.slow <- struct{}{}
		<-p.site.slowEnded
		p.nextRound()
		answers(want)
	}
	p.await(`$("#file").value == ""`) // so the same file can be chosen again
	p.run(`drop("<b>a.png", ".empty", "b.png")`)
	answers("<b>a.png=<b>a,.empty=undefined,b.png=b")
	p.shows("#explained", "⚠ .empty: that file gives no image")
	p.shows("#explained .key", "counted least")
}

func noticesSayWhatToDo(p tab) {
	p.site.set(func(d *dashboard) {
		d.Motions = []Motion{{Motion: "extend 5", Command: "consilium extend 5", Signers: []string{"east"}, Needed: 3}}
		d.Agenda = append(d.Agenda, Study{Name: "stock", Federation: "2", Proposer: "west", State: Proposed, AwaitsThisSite: true})
	})
	p.shows("header + .ask", "west proposes the study stock")
	p.shows("header + .ask .command", "consilium study accept stock")
	p.shows(".ask + .ask", "Asked by east. It has 1 of the 3")
	p.shows(".ask + .ask .command", "consilium extend 5")
	p.await(`document.title.startsWith("(2) north")`)
	p.site.set(func(d *dashboard) {
		d.Motions, d.Status.Lapsed = nil, []string{"the motion 'extend 5' has lapsed"}
		d.Agenda = []Study{{Name: "stock", State: Declined, Why: "It lapsed when the members changed."}}
	})
	p.shows("header + #lapsed", "'extend 5' has lapsed")
	p.shows("#studies", "It lapsed")
}

func aFrozenNodeShows(p tab) {
	const inView = `!$("#trouble").hidden && Math.abs($("#trouble").getBoundingClientRect().top) < 1 && scrollY > 0 && document.title.includes("Out of date")`
	p.run(`scrollTo(0, 1e6)`)
	p.site.set(func(*dashboard) { p.await(inView) })
	p.await(`$("#trouble").hidden`)
	p.site.set(func(d *dashboard) { d.Status.Age = 2 * frozenAfter })
	p.shows("#trouble", "has done nothing for 10s")
	p.await(inView)
}

func updatesLeaveTheReaderBe(p tab) {
	const chart = `[data-key="Validation scores"] `
	p.run(`$("[data-stops]").focus()`)
	p.check(chromedp.Do(p.ctx, chromedp.KeyEvent(kb.ArrowLeft)))
	p.shows(chart+".readout", "Round 2, the best: macro-F1 0.700")
	p.run(`$(".chart details").open = true
		getSelection().selectAllChildren($("#newest table"))
		$("[data-stops]").focus()
		$("#newest").scrollIntoView()
		window.state = () => [getSelection().toString(), Math.round($("#newest table").getBoundingClientRect().top / 4), $(".chart details").open].join()
		window.before = state(), window.chart = document.activeElement`)
	p.site.set(func(d *dashboard) { d.Motions = []Motion{{Motion: "pause"}} })
	p.nextRound()
	p.await(`before.includes("sensitivity") && state() == before && document.activeElement == chart && chart.dataset.stops`)
	p.shows(chart+".readout", "Round 2, the best")
	p.run(`chart.dispatchEvent(new PointerEvent("pointermove", {bubbles: true, clientX: 0}))`)
	p.shows(chart+".readout", "Round 1: macro-F1 0.600")
	p.run(`chart.blur()`)
	p.shows(chart+".readout", "Round 4: ")
}

func aFinishedRunFitsAndDownloads(p tab) {
	p.site.set(finish)
	p.shows("#test", "On 240 test images")
	p.run(`HTMLAnchorElement.prototype.click = function () { window.saved = this.download }
		URL.createObjectURL = file => { file.text().then(text => window.content = text) }
		$("[data-fetch=model]").click()`)
	p.await(`window.saved == "nodules.safetensors" && window.content == "the best model, forced: false"`)
	for _, width := range []int64{375, 768, 1280} {
		p.check(chromedp.Do(p.ctx, chromedp.EmulateViewport(width, 800)))
		p.await(fmt.Sprint(`document.documentElement.scrollWidth <= `, width))
	}
}
