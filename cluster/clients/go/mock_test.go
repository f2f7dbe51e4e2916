package barelog

import (
	"encoding/binary"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

type routes map[string]http.HandlerFunc

// mock returns a client of one node, which has these routes and opens sessions for the partition p.
func mock(t *testing.T, config Config, handlers routes) *Client {
	t.Helper()
	mux := http.NewServeMux()
	mux.Handle("POST /v1/partitions/p/sessions", say(`{"session": "s", "window": 64}`))
	mux.Handle("DELETE /v1/partitions/p/sessions/s", say(`{}`))
	for pattern, handler := range handlers {
		mux.Handle(pattern, handler)
	}
	server := httptest.NewUnstartedServer(mux)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	client, err := NewClient(server.URL, config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return client
}

func say(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, body) }
}

// hold answers nothing, and tells arrived of each request.
func hold(arrived chan<- struct{}) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		<-r.Context().Done()
	}
}

func encodeRange(t *testing.T, r Range) []byte {
	t.Helper()
	records, err := encodeImport(r.Records)
	if err != nil {
		t.Error(err)
	}
	head := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, r.NextOffset), r.EndOffset)
	return append(head, records...)
}

// must returns the value of a step that the test relies on.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
