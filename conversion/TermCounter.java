import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import org.apache.lucene.analysis.Analyzer;
import org.apache.lucene.analysis.TokenStream;
import org.apache.lucene.analysis.tokenattributes.PositionIncrementAttribute;
import org.apache.lucene.analysis.tokenattributes.TermToBytesRefAttribute;
import org.apache.lucene.util.ArrayUtil;
import org.apache.lucene.util.BytesRef;
import org.apache.lucene.util.BytesRefBuilder;
import org.apache.lucene.util.BytesRefHash;
import org.apache.lucene.util.IntsRefBuilder;

/** Counts the terms of documents as Lucene's indexer does, for gpusparse_pyserini/_analysis/documents.py. */
public final class TermCounter {
  private static final byte END_OF_TEXT = (byte) 0xFF; // which does not occur in UTF-8

  private final BytesRefHash terms = new BytesRefHash();
  private final IntsRefBuilder documents = new IntsRefBuilder();
  private final IntsRefBuilder postings = new IntsRefBuilder();
  /** For each term, the place in `postings` of its latest count. */
  private int[] latest = new int[0];

  /**
   * Analyses texts in UTF-8, each followed by END_OF_TEXT. Any thread may call this.
   *
   * <p>Returns, as little-endian int32: the numbers of postings and of terms; each text's length and number of terms;
   * each posting's term and count; and each term's size in bytes. The terms follow.
   */
  public byte[] count(Analyzer analyzer, byte[] texts) throws IOException {
    TermCounter batch = new TermCounter();
    for (int start = 0, stop = 0; stop < texts.length; stop++) {
      if (texts[stop] == END_OF_TEXT) {
        batch.add(analyzer, new String(texts, start, stop - start, StandardCharsets.UTF_8));
        start = stop + 1;
      }
    }
    return batch.toBytes();
  }

  /** In a text's length, terms at one position count once. */
  private void add(Analyzer analyzer, String text) throws IOException {
    int first = postings.length();
    int length = 0;
    try (TokenStream tokens = analyzer.tokenStream("contents", text)) {
      TermToBytesRefAttribute term = tokens.getAttribute(TermToBytesRefAttribute.class);
      PositionIncrementAttribute step = tokens.addAttribute(PositionIncrementAttribute.class);
      tokens.reset();
      while (tokens.incrementToken()) {
        length += step.getPositionIncrement() > 0 ? 1 : 0;
        int added = terms.add(term.getBytesRef());
        int number = added < 0 ? -added - 1 : added;
        latest = ArrayUtil.grow(latest, number + 1);
        if (latest[number] <= first) {
          postings.append(number);
          latest[number] = postings.length();
          postings.append(0);
        }
        postings.ints()[latest[number]]++;
      }
      tokens.end();
    }
    documents.append(length);
    documents.append((postings.length() - first) / 2);
  }

  private byte[] toBytes() {
    BytesRefBuilder text = new BytesRefBuilder();
    int[] sizes = new int[terms.size()];
    BytesRef term = new BytesRef();
    for (int number = 0; number < sizes.length; number++) {
      text.append(terms.get(number, term));
      sizes[number] = term.length;
    }
    int integerBytes = Integer.BYTES * (2 + documents.length() + postings.length() + sizes.length);
    ByteBuffer out = ByteBuffer.allocate(integerBytes + text.length()).order(ByteOrder.LITTLE_ENDIAN);
    out.asIntBuffer()
        .put(postings.length() / 2)
        .put(sizes.length)
        .put(documents.ints(), 0, documents.length())
        .put(postings.ints(), 0, postings.length())
        .put(sizes);
    return out.put(integerBytes, text.bytes(), 0, text.length()).array();
  }
}
