package main

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/rogpeppe/go-internal/testscript"
)

// browse URL FILE... opens a dashboard, waits for one more round and its heat maps, and uploads each file.
// It prints what the page says of them.
func scriptBrowse(ts *testscript.TestScript, _ bool, args []string) {
	ctx, cancel := context.WithTimeout(context.Background(), awaitLimit)
	defer cancel()
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.DisableGPU, chromedp.WindowSize(1366, 768))...)
	defer stopBrowser()
	ctx, closeTab := chromedp.NewContext(ctx)
	defer closeTab()
	var requests sync.Map
	ts.Check(chromedp.Listen(ctx, func(event any) {
		if sent, ok := event.(*network.EventRequestWillBeSent); ok {
			requests.Store(sent.Request.URL, true)
		}
	}))
	// Polling outlasts the page's replacing its own elements.
	await := func(expression string) string {
		text, err := chromedp.Run(ctx, chromedp.Poll[string](expression, chromedp.WithPollingInterval(100*time.Millisecond), chromedp.WithPollingTimeout(awaitLimit)))
		ts.Check(err)
		return text
	}
	ts.Check(chromedp.Do(ctx, chromedp.Navigate(args[0])))
	first := await(`document.getElementById("round")?.dataset.round`)
	await(`Number(document.getElementById("round").dataset.round) > ` + first + ` && document.querySelector("#live polyline") && document.querySelector("#evidence img")?.alt`)
	for _, file := range args[1:] {
		await(`document.getElementById("explained").textContent = "none"`)
		ts.Check(chromedp.Do(ctx, chromedp.SetUploadFiles(chromedp.CSS("#file"), []string{ts.MkAbs(file)})))
		fmt.Fprintln(ts.Stdout(), await(`(e => (e.querySelector("img")?.naturalWidth || e.innerText.includes("⚠")) && e.innerText)(document.getElementById("explained"))`))
	}
	origin, _, _ := strings.Cut(args[0], "?")
	if _, seen := requests.Load(origin + "dashboard/live?study="); !seen {
		ts.Fatalf("the page's requests went unseen")
	}
	for address := range requests.Range {
		if address := address.(string); !strings.HasPrefix(address, origin) && !strings.HasPrefix(address, "data:") {
			ts.Fatalf("the page asked for %s", address)
		}
	}
}
