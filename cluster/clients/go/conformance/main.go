// Command conformance is the Go client's adapter for the conformance suite. It reads one call from
// each line of its input, and writes each outcome as a line. ../../README.md lists the calls.
package main

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"os"
	"sync"
)

func main() {
	var (
		a       adapter
		cancels sync.Map
		outMu   sync.Mutex
		in, out = json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	)
	for {
		var c call
		if err := in.Decode(&c); err == io.EOF {
			return
		} else if err != nil {
			log.Fatalf("a call cannot be read: %v", err)
		}
		if c.Op == "cancel" {
			if cancel, ok := cancels.Load(c.Call); ok {
				cancel.(context.CancelFunc)()
			}
		}
		ctx, cancel := c.context()
		cancels.Store(c.ID, cancel)
		go func() {
			defer cancels.Delete(c.ID)
			defer cancel()
			value, err := a.perform(ctx, &c)
			answer := object{"id": c.ID, "ok": value}
			if err != nil {
				answer = object{"id": c.ID, "error": showError(err)}
			}
			outMu.Lock()
			defer outMu.Unlock()
			if err := out.Encode(answer); err != nil {
				log.Fatalf("an outcome cannot be written: %v", err)
			}
		}()
	}
}
