package health

import (
	"net"
	"sync"
)

// requestFirst is a connection that reads nothing until it has been written to or closed.
// Some health endpoints, such as a shell command behind socat, answer without waiting for the request.
// net/http would drop such an answer whenever the answer came first.
type requestFirst struct {
	net.Conn
	mayRead    chan struct{}
	allowReads func()
}

func newRequestFirst(conn net.Conn) *requestFirst {
	mayRead := make(chan struct{})
	return &requestFirst{Conn: conn, mayRead: mayRead, allowReads: sync.OnceFunc(func() { close(mayRead) })}
}

func (c *requestFirst) Read(buffer []byte) (int, error) {
	<-c.mayRead
	return c.Conn.Read(buffer)
}

func (c *requestFirst) Write(data []byte) (int, error) {
	c.allowReads()
	return c.Conn.Write(data)
}

func (c *requestFirst) Close() error {
	c.allowReads()
	return c.Conn.Close()
}
