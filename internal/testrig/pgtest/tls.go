package pgtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"strings"
	"time"
)

// useTLS gives the server a certificate, and makes its URL insist on that one.
func (s *Server) useTLS() error {
	certificate, key, err := selfSigned()
	if err != nil {
		return err
	}
	certificateFile, err := s.writeFile("server.crt", certificate)
	if err != nil {
		return err
	}
	keyFile, err := s.writeFile("server.key", key)
	if err != nil {
		return err
	}
	s.program = append(s.program, "-c", "ssl=on", "-c", "ssl_cert_file="+certificateFile, "-c", "ssl_key_file="+keyFile)
	s.URL = strings.Replace(s.URL, "sslmode=disable", "sslmode=verify-full&sslrootcert="+url.QueryEscape(certificateFile), 1)
	return nil
}

// selfSigned returns a certificate for 127.0.0.1 and its key, in PEM.
func selfSigned() (certificate, key string, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", "", err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "Daybook's tests"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(24 * time.Hour),
	}
	certificateDER, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		return "", "", err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return "", "", err
	}
	return inPEM("CERTIFICATE", certificateDER), inPEM("PRIVATE KEY", keyDER), nil
}

func inPEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}
