package matrix

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/ory/dockertest/v3"
	"github.com/ory/dockertest/v3/docker"

	"github.com/daybook/daybook/internal/testrig/pgtest"
)

const (
	// imageVariable names an image that starts as the official one does, or is "none" to leave Docker alone.
	// Without a tag, the major version is its tag.
	imageVariable = "DAYBOOK_TEST_POSTGRES_IMAGE"
	officialImage = "postgres"
	newestMajor   = 18

	// After this the engine removes a container by itself, in case the tests were killed.
	containerLifetime = 30 * time.Minute
)

// fromContainer declines if the official image cannot be run. An image that was asked for must run.
func fromContainer(ctx context.Context, major int) (*server, error) {
	image := os.Getenv(imageVariable)
	if image == "none" {
		return nil, declinedError(imageVariable + " is none")
	}
	repository, tag := docker.ParseRepositoryTag(cmp.Or(image, officialImage))
	s, err := runContainer(ctx, repository, cmp.Or(tag, strconv.Itoa(cmp.Or(major, newestMajor))))
	if err != nil && image == "" {
		return nil, declinedError("no container: " + err.Error())
	}
	return s, err
}

func runContainer(ctx context.Context, repository, tag string) (*server, error) {
	pool, err := dockertest.NewPool("")
	if err != nil {
		return nil, err
	}
	if err := pool.Client.PingWithContext(ctx); err != nil {
		return nil, fmt.Errorf("reaching Docker: %w", err)
	}
	const port = "5432/tcp"
	name, password := "daybook-test-"+strings.ToLower(rand.Text()[:10]), rand.Text()
	// By name, since a container that was created but did not start is not returned.
	remove := func() error {
		defer pool.Client.HTTPClient.CloseIdleConnections()
		err := pool.Client.RemoveContainer(docker.RemoveContainerOptions{ID: name, Force: true, RemoveVolumes: true})
		if _, gone := errors.AsType[*docker.NoSuchContainer](err); gone {
			return nil
		}
		return err
	}
	container, err := pool.RunWithOptions(&dockertest.RunOptions{
		Name: name, Repository: repository, Tag: tag,
		Env:          []string{"POSTGRES_PASSWORD=" + password},
		Cmd:          []string{"-c", "fsync=off", "-c", "full_page_writes=off", "-c", maxConnections},
		PortBindings: map[docker.Port][]docker.PortBinding{port: {{HostIP: "127.0.0.1"}}},
	}, func(host *docker.HostConfig) { host.AutoRemove, host.PublishAllPorts = true, false })
	s := &server{origin: "in a container of " + repository + ":" + tag, stop: remove}
	if err == nil {
		s.url = fmt.Sprintf("postgres://postgres:%s@%s/postgres?sslmode=disable", password, container.GetHostPort(port))
		err = errors.Join(container.Expire(uint(containerLifetime.Seconds())), pgtest.Await(ctx, s.url))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("running %s:%s: %w", repository, tag, err), remove())
	}
	return s, nil
}
