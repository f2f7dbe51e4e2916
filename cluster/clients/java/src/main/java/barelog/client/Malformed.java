package barelog.client;

/** An answer does not have the form that barelog gives it. */
final class Malformed extends RuntimeException {
  private static final long serialVersionUID = 1L;

  Malformed(String message) {
    super(message);
  }
}
